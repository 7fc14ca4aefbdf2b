// Package memory is the in-process store: a sharded table of seeded key hashes
// with the state inline, which the garbage collector has no need to scan.
//
// Keys are not kept, so a long key costs no more than a short one. The price is
// that two keys share a state if 58 bits of their hashes agree: among two
// million keys, about one chance in 140,000 that any pair does.
package memory

import (
	"cmp"
	"context"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

const (
	// DefaultMaxBytes holds at least 4 million states of fixed size.
	DefaultMaxBytes = 256 << 20
	// MinBytes is the smallest cap.
	MinBytes = 1 << 20

	shardCount = 64
	// fewEntries is how many entries a call can have without allocating.
	fewEntries = 8
)

// Options configure a Store.
type Options struct {
	// MaxBytes caps the memory held for state; 0 means DefaultMaxBytes.
	MaxBytes int64
	// Clock replaces the system clock. Idle states are then reclaimed only as
	// new ones need room, and the clock is read only during calls.
	Clock func() time.Time
}

// Store implements store.Store. It needs no closing.
type Store struct {
	shards   [shardCount]shard // first, so that each starts a cache line
	seed     maphash.Seed
	rank     uint64 // the order in which the shards of several stores are locked
	maxBytes int64
	clock    clock

	bytes    atomic.Int64
	evicted  atomic.Int64
	tidying  atomic.Bool // a timer will call tidy
	trimming sync.Mutex
}

// New returns an empty store.
func New(o Options) *Store {
	s := &Store{seed: maphash.MakeSeed(), rank: rand.Uint64(), maxBytes: max(cmp.Or(o.MaxBytes, DefaultMaxBytes), MinBytes)}
	s.clock.start(o.Clock)
	return s
}

// Stats describes what a store holds.
type Stats struct {
	Keys    int64 // states held: one for each limit of a key
	Bytes   int64
	Evicted int64 // states dropped at the cap before they were fresh
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	stats := Stats{Bytes: s.bytes.Load(), Evicted: s.evicted.Load()}
	s.eachShard(func(sh *shard) { stats.Keys += int64(sh.count) })
	return stats
}

// Now is the store's time in Unix microseconds.
func (s *Store) Now() int64 { return s.clock.now() }

func (s *Store) eachShard(f func(*shard)) {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		f(sh)
		sh.mu.Unlock()
	}
}

// Inline reports whether TakeOne can decide l.
func Inline(l *store.Limit) bool {
	return l.N > 0 && l.Kind != algorithm.SlidingLog && l.Kind != algorithm.Concurrent
}

// TakeOne is Apply of Take, at zero wait, for one Inline limit and a cost from
// 1 to its MaxNeed. It leaves out the batching, which most calls do not need.
// The call is admitted when retryAfter is 0.
func (s *Store) TakeOne(l *store.Limit, key string, cost int64) (retryAfter, remaining, reset int64) {
	return s.TakeOneNext(l, key, cost, nil)
}

// TakeOneNext is TakeOne that also puts Result.Next in next, unless that is nil.
func (s *Store) TakeOneNext(l *store.Limit, key string, cost int64, next *int64) (retryAfter, remaining, reset int64) {
	// The clock is slow, and reading it first overlaps it with the lookup.
	now := s.clock.now()
	h := maphash.String(s.seed, key)
	sh, tag := &s.shards[h%shardCount], tagOf(h, l)
	sh.mu.Lock()
	for force := false; sh.count >= sh.limit && !s.makeRoom(sh, 1, force); force = true {
		sh.mu.Unlock()
		s.trim()
		sh.mu.Lock()
	}
	at := sh.find(tag)
	var state algorithm.State
	at.unpack(&state)
	if now < state.Last || at.tag == 0 {
		// Another call, or a sweep, may have come between the clock and the lock.
		now = s.clock.now()
	}
	retryAfter, inUse, changed := l.Take(&state, now, cost)
	if retryAfter > 0 {
		retryAfter += state.Last - now
	}
	if changed {
		sh.put(at, tag|marks(l, inUse), &state)
	}
	sh.mu.Unlock()
	remaining = max(l.Capacity-inUse, 0)
	if l.Kind == algorithm.LeakyBucket {
		remaining = l.Remaining(&state, 0)
	}
	if next != nil {
		if *next = l.Next(&state, remaining, 0); *next > 0 {
			*next += state.Last - now
		}
	}
	return retryAfter, remaining, state.Fresh
}

// Apply implements store.Store. It never fails.
func (s *Store) Apply(_ context.Context, op store.Op, maxWait int64, entries []store.Entry) error {
	s.ApplyHere(op, maxWait, entries)
	return nil
}

// ApplyHere is Apply without the interface, so that entries can stay on the stack.
func (s *Store) ApplyHere(op store.Op, maxWait int64, entries []store.Entry) {
	ApplyAcross(func(int) *Store { return s }, op, maxWait, entries)
}

// place is where an entry's state lives.
type place struct {
	store *Store
	shard *shard
	index uint64
	tag   uint64
}

// ApplyAcross is Apply where entry i lives in storeOf(i). It is atomic over
// all of those stores, which must follow the same clock.
func ApplyAcross(storeOf func(i int) *Store, op store.Op, maxWait int64, entries []store.Entry) {
	if len(entries) == 0 {
		return
	}
	var (
		placeSpace, lockSpace [fewEntries]place
		cellSpace             [fewEntries]store.Cell
	)
	places, cells := placeSpace[:0], cellSpace[:0]
	var h uint64
	for i := range entries {
		s := storeOf(i)
		if i == 0 || s != places[i-1].store || entries[i].Key != entries[i-1].Key {
			h = maphash.String(s.seed, entries[i].Key)
		}
		places = append(places, place{s, &s.shards[h%shardCount], h % shardCount, tagOf(h, entries[i].Limit)})
	}
	locks := lockOrder(append(lockSpace[:0], places...))
	lockWithRoom(locks, len(entries))

	for _, p := range places {
		cells = append(cells, store.Cell{})
		p.shard.load(p.tag, &cells[len(cells)-1].State)
	}
	store.Decide(op, locks[0].store.clock.now(), maxWait, rand.Int64N(1<<partBits), entries, cells)
	logs := false // tables ask before they grow, and logs do not
	for i, p := range places {
		if cells[i].Changed {
			p.store.save(p.shard, p.tag, entries[i].Limit, &cells[i].State)
			logs = logs || entries[i].Limit.Kind == algorithm.SlidingLog
		}
	}

	unlock(locks)
	for _, p := range locks {
		if logs && p.store.bytes.Load() > p.store.maxBytes {
			p.store.trim()
		}
	}
}

// lockOrder sorts places in the order that every call locks in, one for each shard.
func lockOrder(places []place) []place {
	if len(places) == 1 {
		return places
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.store.rank, b.store.rank), cmp.Compare(a.index, b.index))
	})
	return slices.CompactFunc(places, func(a, b place) bool { return a.shard == b.shard })
}

// lockWithRoom locks the shards, each with room for n more states.
func lockWithRoom(locks []place, n int) {
	force := false
	for i := 0; i < len(locks); i++ {
		p := locks[i]
		p.shard.mu.Lock()
		if p.shard.count+n > p.shard.limit && !p.store.makeRoom(p.shard, n, force) {
			unlock(locks[:i+1])
			p.store.trim()
			i, force = -1, true
		}
	}
}

func unlock(locks []place) {
	for _, p := range locks {
		p.shard.mu.Unlock()
	}
}

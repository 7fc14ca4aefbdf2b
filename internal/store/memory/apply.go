package memory

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// fewEntries is how many entries a call can have without allocating.
const fewEntries = 8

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
	store   *Store
	shard   *shard
	keyHash uint64
	id      uint64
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
	places := locate(placeSpace[:0], storeOf, entries)
	locks := lockOrder(append(lockSpace[:0], places...))
	cells := slices.Grow(cellSpace[:0], len(entries))[:len(entries)]

	lockWithRoom(locks, len(entries))
	for i, p := range places {
		p.shard.loadLocked(p.id, &cells[i].State)
	}
	now := locks[0].store.clock.now()
	generation := rand.Int64N(1 << partBits)
	store.Decide(op, now, maxWait, generation, entries, cells)
	for i, p := range places {
		if cells[i].Changed {
			p.store.saveLocked(p.shard, p.id, entries[i].Limit, &cells[i].State)
		}
	}
	unlock(locks)

	// A table asks for room before it grows. A log is checked afterwards.
	for i, p := range places {
		logChanged := cells[i].Changed && entries[i].Limit.Kind == algorithm.SlidingLog
		if logChanged && p.store.bytes.Load() > p.store.maxBytes {
			p.store.evict()
		}
	}
}

// locate appends the place of each entry.
func locate(places []place, storeOf func(i int) *Store, entries []store.Entry) []place {
	var keyHash uint64
	for i := range entries {
		s := storeOf(i)
		sameKey := i > 0 && s == places[i-1].store && entries[i].Key == entries[i-1].Key
		if !sameKey {
			keyHash = s.hash(entries[i].Key)
		}
		places = append(places, place{store: s, shard: s.shardOf(keyHash), keyHash: keyHash, id: stateID(keyHash, entries[i].Limit)})
	}
	return places
}

// lockOrder sorts places in the order that every call locks in, and keeps one
// for each shard.
func lockOrder(places []place) []place {
	if len(places) == 1 {
		return places
	}
	slices.SortFunc(places, func(a, b place) int {
		byStore := cmp.Compare(a.store.lockRank, b.store.lockRank)
		byShard := cmp.Compare(a.keyHash%shardCount, b.keyHash%shardCount)
		return cmp.Or(byStore, byShard)
	})
	return slices.CompactFunc(places, func(a, b place) bool { return a.shard == b.shard })
}

// lockWithRoom locks the shards, each with room for n more states. If a store
// is at its cap it evicts once, and then takes the room whatever the cap says.
func lockWithRoom(locks []place, n int) {
	full := lockUnlessFull(locks, n, withinCap)
	if full != nil {
		full.evict()
		lockUnlessFull(locks, n, pastCap)
	}
}

// lockUnlessFull returns nil with all of the shards locked, or a store that has
// no room with none of them locked.
func lockUnlessFull(locks []place, n int, allowed growth) (full *Store) {
	for i, p := range locks {
		p.shard.mu.Lock()
		hasRoom := p.shard.count+n <= p.shard.maxCount
		if !hasRoom && !p.store.makeRoomLocked(p.shard, n, allowed) {
			unlock(locks[:i+1])
			return p.store
		}
	}
	return nil
}

func unlock(locks []place) {
	for _, p := range locks {
		p.shard.mu.Unlock()
	}
}

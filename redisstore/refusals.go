package redisstore

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

const (
	refusalCells = 4096
	// refusalLife is the longest that a refund or reset made by another process
	// goes unnoticed here.
	refusalLife = time.Second
)

// refusals remembers calls that Redis has just refused, so that a client that
// repeats one does not reach Redis. It never admits, and never refuses past the
// time at which Redis said that a limit would fit. Its size is fixed: a refusal
// displaces whichever one shares its cell.
type refusals struct {
	off    bool // in tests that compare every figure with the memory store's
	seed   maphash.Seed
	recent [refusalCells]atomic.Pointer[refusal]
	// changes counts the adjustments and resets of the states that hash to each
	// cell. A refusal holds only while the counts of its states stand still.
	changes [refusalCells]atomic.Uint64
}

// A sighting is a call as it was before it went to Redis.
type sighting struct {
	hash    uint64
	changes uint64
	queue   int64 // how long it would wait in its leaky bucket, if it has one
}

type refusal struct {
	sighting
	entries     []store.Entry
	from, until time.Time
}

func (r *refusals) start() { r.seed = maphash.MakeSeed() }

func (r *refusals) hash(e *store.Entry) uint64 {
	return maphash.String(r.seed, e.Key) ^ e.Limit.ID
}

func (r *refusals) sight(maxWait int64, entries []store.Entry) sighting {
	var s sighting
	for i := range entries {
		e := &entries[i]
		hash := r.hash(e)
		s.hash = s.hash*31 + hash + uint64(e.Cost)
		s.changes += r.changes[hash%refusalCells].Load()
		if e.Limit.Kind == algorithm.LeakyBucket {
			s.queue += e.Limit.Tolerance(maxWait)
		}
	}
	return s
}

// recall answers the call from memory, if it can. Limits are compared as
// pointers, so one that has been changed never matches.
func (r *refusals) recall(seen sighting, now time.Time, entries []store.Entry) bool {
	known := r.recent[seen.hash%refusalCells].Load()
	if known == nil || known.sighting != seen || !now.Before(known.until) {
		return false
	}
	if !slices.EqualFunc(known.entries, entries, func(a, b store.Entry) bool {
		return a.Limit == b.Limit && a.Key == b.Key && a.Cost == b.Cost && a.Need == b.Need && a.Group == b.Group
	}) {
		return false
	}
	elapsed := max(now.Sub(known.from).Microseconds(), 0)
	for i := range entries {
		e := &entries[i]
		e.Result = known.entries[i].Result
		for _, wait := range []*int64{&e.RetryAfter, &e.Next, &e.Delay} {
			*wait = max(*wait-elapsed, min(*wait, 1))
		}
	}
	return true
}

// remember keeps the results of a call that began at the given time, if it was
// refused for a known time. A slot may be freed at any moment.
func (r *refusals) remember(seen sighting, began time.Time, entries []store.Entry) {
	life, lasting := refusalLife.Microseconds(), false
	for i := range entries {
		if e := &entries[i]; e.Group == 0 && e.Outcome == store.Refused {
			if e.Limit.Kind == algorithm.Concurrent {
				return
			}
			life, lasting = min(life, e.RetryAfter), true
		}
	}
	if lasting && !r.off {
		// Redis decided between began and now. Ending early and counting down
		// late both keep RetryAfter true.
		until := began.Add(time.Duration(life) * time.Microsecond)
		r.recent[seen.hash%refusalCells].Store(&refusal{seen, slices.Clone(entries), time.Now(), until})
	}
}

// forget ends the refusals that involve any of the entries' states.
func (r *refusals) forget(entries []store.Entry) {
	for i := range entries {
		r.changes[r.hash(&entries[i])%refusalCells].Add(1)
	}
}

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
	// maxRefusalAge is the longest that a refund or reset made by another process
	// goes unnoticed here.
	maxRefusalAge = time.Second
)

// A refusalCache holds calls that Redis has just refused, so that a client that
// repeats one does not reach Redis. It errs only by refusing: for maxRefusalAge
// at most, and never past the time at which Redis said that the call would fit.
// Its size is fixed: a refusal displaces whichever one shares its cell.
type refusalCache struct {
	disabled bool // in tests that compare every figure with the memory store's
	seed     maphash.Seed
	cells    [refusalCells]atomic.Pointer[cachedRefusal]
	// versions counts the adjustments and resets of the states that hash to each
	// cell. A refusal is valid only while the versions of its states are unchanged.
	versions [refusalCells]atomic.Uint64
}

// A callID identifies a call, and the versions of its states before it was sent.
type callID struct {
	hash      uint64
	versions  uint64
	queueWait int64 // how long it would wait in its leaky bucket, if it has one
}

type cachedRefusal struct {
	id      callID
	entries []store.Entry
	added   time.Time
	expires time.Time
}

func newRefusalCache() *refusalCache {
	return &refusalCache{seed: maphash.MakeSeed()}
}

func (c *refusalCache) hashState(e *store.Entry) uint64 {
	return maphash.String(c.seed, e.Key) ^ e.Limit.ID
}

// identify must be called before the call is sent. A refund that overtakes the
// call then makes its refusal invalid.
func (c *refusalCache) identify(maxWait int64, entries []store.Entry) callID {
	var id callID
	for i := range entries {
		e := &entries[i]
		state := c.hashState(e)
		id.hash = id.hash*31 + state + uint64(e.Cost)
		id.versions += c.versions[state%refusalCells].Load()
		if e.Limit.Kind == algorithm.LeakyBucket {
			id.queueWait += e.Limit.Tolerance(maxWait)
		}
	}
	return id
}

// lookUp fills in the results from a cached refusal, and reports whether it found one.
func (c *refusalCache) lookUp(id callID, now time.Time, entries []store.Entry) bool {
	cached := c.cells[id.hash%refusalCells].Load()
	if cached == nil || cached.id != id || !now.Before(cached.expires) {
		return false
	}
	if !slices.EqualFunc(cached.entries, entries, sameCharge) {
		return false
	}
	elapsed := max(now.Sub(cached.added).Microseconds(), 0)
	for i := range entries {
		e := &entries[i]
		e.Result = cached.entries[i].Result
		e.RetryAfter = countDown(e.RetryAfter, elapsed)
		e.Next = countDown(e.Next, elapsed)
		e.Delay = countDown(e.Delay, elapsed)
	}
	return true
}

// sameCharge compares limits as pointers, so one that has been changed never matches.
func sameCharge(a, b store.Entry) bool {
	return a.Limit == b.Limit && a.Key == b.Key && a.Cost == b.Cost && a.Need == b.Need && a.Group == b.Group
}

// countDown shortens a wait. It stops at 1, since 0 would mean that there is no wait.
func countDown(wait, elapsed int64) int64 {
	if wait == 0 {
		return 0
	}
	return max(wait-elapsed, 1)
}

// add caches the results of a call that began at the given time, if it was refused.
func (c *refusalCache) add(id callID, began time.Time, entries []store.Entry) {
	lifetime := maxRefusalAge.Microseconds()
	refused := false
	for i := range entries {
		e := &entries[i]
		if e.Group != 0 || e.Outcome != store.Refused {
			continue
		}
		if e.Limit.Kind == algorithm.Concurrent {
			return // a slot may be freed at any moment
		}
		refused = true
		lifetime = min(lifetime, e.RetryAfter)
	}
	if !refused || c.disabled {
		return
	}
	// Redis decided at some moment between began and now. The refusal expires as
	// if that was at began, and its waits count down as if it was now. So it is
	// never kept too long, and never tells a client to come back too early.
	c.cells[id.hash%refusalCells].Store(&cachedRefusal{
		id:      id,
		entries: slices.Clone(entries),
		added:   time.Now(),
		expires: began.Add(time.Duration(lifetime) * time.Microsecond),
	})
}

// invalidate ends the cached refusals that involve any of the entries' states.
func (c *refusalCache) invalidate(entries []store.Entry) {
	for i := range entries {
		c.versions[c.hashState(&entries[i])%refusalCells].Add(1)
	}
}

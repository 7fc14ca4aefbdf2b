package redisstore

import (
	"maps"
	"sync"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// leases is the concurrency slots that this process holds. Redis frees the slots
// of a lease that is not renewed.
type leases struct {
	// suspected tells the renewer that some leases may need to be restored.
	suspected chan struct{}

	mu   sync.Mutex
	held map[int64]lease // by id
	// losses counts the events at which Redis may have lost its data.
	losses int
}

type lease struct {
	entry store.Entry // At is the id, and Cost the number of slots
	// knownAt is the count of losses when Redis was last known to have the lease.
	knownAt int
}

func newLeases() *leases {
	return &leases{suspected: make(chan struct{}, 1), held: map[int64]lease{}}
}

// hold notes the slots that a call has taken.
func (l *leases) hold(op store.Op, entries []store.Entry) {
	for i := range entries {
		e := &entries[i]
		charged := e.Cost > 0 && (e.Charged || op == store.Adjust)
		if e.Limit.Kind != algorithm.Concurrent || !charged {
			continue
		}
		l.mu.Lock()
		l.held[e.At] = lease{entry: *e, knownAt: l.losses}
		l.mu.Unlock()
	}
}

// release stops renewing the leases whose slots are all being given back.
func (l *leases) release(entries []store.Entry) {
	for i := range entries {
		e := &entries[i]
		if e.Limit.Kind != algorithm.Concurrent || e.Cost >= 0 {
			continue
		}
		l.mu.Lock()
		held := l.held[e.At]
		held.entry.Cost += e.Cost
		if held.entry.Cost > 0 {
			l.held[e.At] = held
		} else {
			delete(l.held, e.At)
		}
		l.mu.Unlock()
	}
}

// forget drops the leases of states that are being reset, so that they are never restored.
func (l *leases) forget(entries []store.Entry) {
	for i := range entries {
		e := &entries[i]
		if e.Limit.Kind != algorithm.Concurrent {
			continue
		}
		l.mu.Lock()
		maps.DeleteFunc(l.held, func(_ int64, held lease) bool {
			return held.entry.Key == e.Key && held.entry.Limit.SameState(e.Limit)
		})
		l.mu.Unlock()
	}
}

// suspectLost notes that Redis may have lost the leases, and has them restored.
// Otherwise a lease that Redis lacks stays ended: an operator may have reset it.
func (l *leases) suspectLost() {
	l.mu.Lock()
	l.losses++
	l.mu.Unlock()
	select {
	case l.suspected <- struct{}{}:
	default:
	}
}

// ids lists all the leases, or only those that Redis may have lost.
func (l *leases) ids(onlySuspect bool) []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	var ids []int64
	for id, held := range l.held {
		if !onlySuspect || held.knownAt != l.losses {
			ids = append(ids, id)
		}
	}
	return ids
}

// renewals returns an entry for each of the leases that is still held, and the
// count of losses so far. An entry with a Need restores its lease.
func (l *leases) renewals(ids []int64) (entries []store.Entry, losses int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		held, ok := l.held[id]
		if !ok {
			continue
		}
		renewal := store.Entry{Limit: held.entry.Limit, Key: held.entry.Key, At: id}
		if held.knownAt != l.losses {
			renewal.Need = held.entry.Cost
		}
		entries = append(entries, renewal)
	}
	return entries, l.losses
}

// setKnownAt changes that field of a lease, and reports whether it is still held.
func (l *leases) setKnownAt(id int64, losses int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	held, ok := l.held[id]
	if ok {
		held.knownAt = losses
		l.held[id] = held
	}
	return ok
}

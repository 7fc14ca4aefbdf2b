package engine

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// resetsKept is how many of the latest states to be reset a resetLog is sure to remember.
const resetsKept = 1 << 16

// resetLog knows only of the resets made in this process, and only the latest.
// In return no store has to keep anything for a key that was reset.
//
// A reset has already returned every earlier charge, so a refund of one would
// take from the charges made since. The zero value is ready.
type resetLog struct {
	count atomic.Uint64 // resets are numbered from 1

	mu   sync.Mutex
	seed maphash.Seed
	// recent and older have the number of each state's last reset, by its hash.
	// When recent is full it becomes older.
	recent, older map[uint64]uint64
	olderUpTo     uint64 // the last number in older
	forgottenUpTo uint64
}

// note records a reset of the entries' states.
func (r *resetLog) note(entries []store.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recent == nil {
		r.seed = maphash.MakeSeed()
		r.recent = map[uint64]uint64{}
	}
	if len(r.recent) >= resetsKept {
		r.forgottenUpTo = r.olderUpTo
		r.olderUpTo = r.count.Load()
		r.older = r.recent
		r.recent = map[uint64]uint64{}
	}
	number := r.count.Add(1)
	for i := range entries {
		r.recent[r.hashLocked(entries[i].Limit, entries[i].Key)] = number
	}
}

// resetSince reports whether a state may have been reset since r.count was count.
func (r *resetLog) resetSince(count uint64, limit *store.Limit, key string) bool {
	if r.count.Load() == count {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	hash := r.hashLocked(limit, key)
	return max(r.recent[hash], r.older[hash], r.forgottenUpTo) > count
}

func (r *resetLog) hashLocked(limit *store.Limit, key string) uint64 {
	return maphash.String(r.seed, key) ^ limit.ID
}

// returnedByReset reports whether a reset has given the item's charge back. The
// stores tell that of a concurrency slot themselves, by its ticket.
func (it *Item) returnedByReset() bool {
	if it.Limit.Kind == algorithm.Concurrent {
		return false
	}
	return it.Limiter.backend.resets.resetSince(it.resets, it.Limit, it.Key)
}

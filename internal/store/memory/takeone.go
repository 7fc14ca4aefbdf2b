package memory

import (
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// Taken is the part of a store.Result that TakeOne gives. It is small enough
// to be returned in registers.
type Taken struct {
	RetryAfter int64 // 0 if the call was admitted
	Remaining  int64
	Next       int64
	Reset      int64
}

// CanTakeOne reports whether TakeOne can decide l.
func CanTakeOne(l *store.Limit) bool {
	return l.N > 0 && l.Kind != algorithm.SlidingLog && l.Kind != algorithm.Concurrent
}

// TakeOne is the shortcut for a lone limit. It decides as Apply does a Take
// with no queueing, for a cost from 1 to l.MaxNeed. It works out Next only if
// withNext is set.
func (s *Store) TakeOne(l *store.Limit, key string, cost int64, withNext bool) Taken {
	// The clock is slow, and reading it first overlaps it with the lookup.
	now := s.clock.now()
	keyHash := s.hash(key)
	sh := s.shardOf(keyHash)
	id := stateID(keyHash, l)

	sh.mu.Lock()
	if sh.count >= sh.maxCount {
		sh.mu.Unlock()
		lockWithRoom([]place{{store: s, shard: sh}}, 1)
	}
	at := sh.findLocked(id)
	var state algorithm.State
	at.unpack(&state)
	if now < state.Last || at.isEmpty() {
		// Another call, or a sweep, may have come between the clock and the lock.
		now = s.clock.now()
	}
	wait, inUse, changed := l.Take(&state, now, cost)
	if changed {
		fullness := l.Fullness(inUse, maxFullness)
		sh.putLocked(at, newTag(id, fullness, l.Kind), &state)
	}
	sh.mu.Unlock()

	taken := Taken{RetryAfter: state.FromNow(wait, now), Remaining: max(l.Capacity-inUse, 0), Reset: state.Fresh}
	if l.Kind == algorithm.LeakyBucket {
		taken.Remaining = l.Remaining(&state, 0)
	}
	if withNext {
		taken.Next = state.FromNow(l.Next(&state, taken.Remaining, 0), now)
	}
	return taken
}

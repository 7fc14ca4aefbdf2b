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
	keyHash := s.hasher.hash(key)
	sh := s.shardOf(keyHash).shard
	id := stateID(keyHash, l)
	tb := sh.table.Load()

	// Reading the clock takes about as long as fetching the slot, so do both at once.
	home := tb.home(id)
	prefetch(&tb.slots[home])
	now := s.clock.now()

	i, before := tb.findFrom(home, id)
	at := &tb.slots[i]
	if !at.tryLock(before) {
		at, before = s.lockOrAdd(keyHash, l)
	}
	var state algorithm.State
	at.unpack(&state)
	if now < state.Last || before == empty {
		// Another call, or a sweep, may have come between the clock and the lock.
		now = s.clock.now()
	}
	wait, inUse, changed := l.Take(&state, now, cost)
	after := before
	if changed {
		at.pack(&state)
		after = newTag(id, l.Fullness(inUse, maxFullness), classOf(l.Kind)) | s.unsavedFlag(l)
	}
	at.unlock(after)
	if before == empty {
		sh.noteFresh(state.Fresh)
	}
	sh.noteUnsaved(after)

	taken := Taken{RetryAfter: state.FromNow(wait, now), Remaining: max(l.Capacity-inUse, 0), Reset: state.Fresh}
	if l.Kind == algorithm.LeakyBucket {
		taken.Remaining = l.Remaining(&state, 0)
	}
	if withNext {
		taken.Next = state.FromNow(l.Next(&state, taken.Remaining, 0), now)
	}
	return taken
}

// lockOrAdd locks the slot of a state that is new, in use or being moved.
// For a new one the tag is empty, and the caller has to store a state.
func (s *Store) lockOrAdd(keyHash uint64, l *store.Limit) (*slot, tag) {
	p := s.placeOf(keyHash, l)
	lockWithRoom([]shardRef{p.shardRef}, 1)
	p.lockSlotLocked()
	if p.slot == nil {
		p.addSlotLocked(l.ScopeID)
	}
	p.shard.mu.Unlock()
	return p.slot, p.tag
}

package memory

import (
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// InUse is how much of l's capacity key has taken now, debt included. It
// changes nothing.
func (s *Store) InUse(l *store.Limit, key string) int64 {
	p := s.placeOf(s.hasher.hash(key), l)
	p.shard.mu.Lock()
	defer p.shard.mu.Unlock()
	p.lockSlotLocked()
	defer p.unlockSlot()

	var state algorithm.State
	p.loadLocked(&state)
	l.Advance(&state, s.clock.now())
	return l.InUse(&state)
}

// SetInUse replaces key's state by a fresh one that is charged n now. It is for
// any limit but a concurrency limit.
func (s *Store) SetInUse(l *store.Limit, key string, n int64) {
	var state algorithm.State
	l.Advance(&state, s.clock.now())
	if n > 0 {
		l.Add(&state, n)
	}

	p := s.placeOf(s.hasher.hash(key), l)
	lockWithRoom([]shardRef{p.shardRef}, 1)
	p.lockSlotLocked()
	p.saveLocked(l, &state)
	p.shard.mu.Unlock()
	if l.Kind == algorithm.SlidingLog {
		s.evictIfOverCap()
	}
}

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

// ApplyAcross is Apply where entry i lives in storeOf(i). It is atomic over
// all of those stores, which must follow the same clock.
func ApplyAcross(storeOf func(i int) *Store, op store.Op, maxWait int64, entries []store.Entry) {
	if len(entries) == 0 {
		return
	}
	var (
		placeSpace [fewEntries]place
		lockSpace  [fewEntries]shardRef
		cellSpace  [fewEntries]store.Cell
	)
	places := slices.Grow(placeSpace[:0], len(entries))[:len(entries)]
	cells := slices.Grow(cellSpace[:0], len(entries))[:len(entries)]
	locate(places, storeOf, entries)
	locks := lockOrder(lockSpace[:0], places)

	lockWithRoom(locks, len(entries))
	for i := range places {
		if !places[i].repeated {
			places[i].lockSlotLocked()
			places[i].loadLocked(&cells[i].State)
		}
	}
	now := places[0].store.clock.now()
	generation := rand.Int64N(1 << partBits)
	store.Decide(op, now, maxWait, generation, entries, cells)
	for i := range places {
		if cells[i].Changed && !places[i].repeated {
			places[i].saveLocked(entries[i].Limit, &cells[i].State)
		} else {
			places[i].unlockSlot()
		}
	}
	unlock(locks)

	for i := range places {
		if cells[i].Changed && entries[i].Limit.Kind == algorithm.SlidingLog {
			places[i].store.evictIfOverCap()
		}
	}
}

// locate fills in the place of each entry.
func locate(places []place, storeOf func(i int) *Store, entries []store.Entry) {
	var keyHash uint64
	for i := range entries {
		s := storeOf(i)
		sameKey := i > 0 && s == places[i-1].store && entries[i].Key == entries[i-1].Key
		if !sameKey {
			keyHash = s.hasher.hash(entries[i].Key)
		}
		p := &places[i]
		*p = s.placeOf(keyHash, entries[i].Limit)
		for j := range i {
			if places[j].id == p.id && places[j].shard == p.shard {
				p.repeated = true
			}
		}
	}
}

// lockOrder appends one place for each shard, in the order that every call
// locks shards in.
func lockOrder(locks []shardRef, places []place) []shardRef {
	for i := range places {
		if i == 0 || places[i].shard != places[i-1].shard {
			locks = append(locks, places[i].shardRef)
		}
	}
	if len(locks) == 1 {
		return locks
	}
	slices.SortFunc(locks, func(a, b shardRef) int {
		byStore := cmp.Compare(a.store.lockRank, b.store.lockRank)
		byShard := cmp.Compare(a.index, b.index)
		return cmp.Or(byStore, byShard)
	})
	return slices.CompactFunc(locks, func(a, b shardRef) bool { return a.shard == b.shard })
}

// lockWithRoom locks the shards, each with room for n more states. If a store
// is at its cap it evicts once, and then takes the room whatever the cap says.
func lockWithRoom(locks []shardRef, n int) {
	full := lockUnlessFull(locks, n, withinCap)
	if full != nil {
		full.evict()
		lockUnlessFull(locks, n, pastCap)
	}
}

// lockUnlessFull returns nil with all of the shards locked, or a store that has
// no room with none of them locked.
func lockUnlessFull(locks []shardRef, n int, allowed growth) (full *Store) {
	for i, ref := range locks {
		ref.shard.mu.Lock()
		hasRoom := ref.shard.count+n <= ref.shard.maxCount
		if !hasRoom && !ref.store.makeRoomLocked(ref.shard, n, allowed) {
			unlock(locks[:i+1])
			return ref.store
		}
	}
	return nil
}

func unlock(locks []shardRef) {
	for _, ref := range locks {
		ref.shard.mu.Unlock()
	}
}

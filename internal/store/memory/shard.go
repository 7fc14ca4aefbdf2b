package memory

import (
	"math/bits"
	"sync"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// shard is an open-addressed table with linear probing. It leaves part of its
// slots empty, so that most lookups touch one cache line. Calls only add and
// overwrite; sweeps remove.
type shard struct {
	mu       sync.Mutex
	slots    []slot
	count    int
	maxCount int // count stays at or below it, and it below len(slots)
	// firstFresh is no later than the time at which any state is fresh. A sweep
	// before it would find nothing.
	firstFresh int64
	logs       *[]log // a pointer, so that the shard fills exactly one cache line
}

// home is the index at which the search for id starts.
func (sh *shard) home(id uint64) int {
	i, _ := bits.Mul64(id, uint64(len(sh.slots)))
	return int(i)
}

// findLocked returns the slot of id, or the empty one where it belongs.
func (sh *shard) findLocked(id uint64) *slot {
	slots := sh.slots
	for i := sh.home(id); ; i++ {
		if i == len(slots) {
			i = 0
		}
		at := &slots[i]
		if at.tag.id() == id || at.isEmpty() {
			return at
		}
	}
}

func (sh *shard) putLocked(at *slot, t tag, state *algorithm.State) {
	if at.isEmpty() {
		sh.count++
	}
	if state.Fresh < sh.firstFresh {
		sh.firstFresh = state.Fresh
	}
	at.tag = t
	at.pack(state)
}

func (sh *shard) loadLocked(id uint64, state *algorithm.State) {
	at := sh.findLocked(id)
	at.unpack(state)
	if at.tag.class() == logged {
		l := sh.logLocked(at)
		state.Part = l.baseSum
		state.Log = l.entries
	}
}

func (s *Store) saveLocked(sh *shard, id uint64, l *store.Limit, state *algorithm.State) {
	at := sh.findLocked(id)
	if at.isEmpty() && state.Fresh <= state.Last {
		return
	}
	if l.Kind == algorithm.SlidingLog {
		state.Part = s.saveLogLocked(sh, at, id, state)
	}
	fullness := l.Fullness(l.InUse(state), maxFullness)
	sh.putLocked(at, newTag(id, fullness, l.Kind), state)
}

// removeLocked empties slot gap, and moves later slots back so that no search
// stops short of them.
func (sh *shard) removeLocked(gap int) {
	size := len(sh.slots)
	distance := func(from, to int) int { return (to - from + size) % size }
	for i := (gap + 1) % size; !sh.slots[i].isEmpty(); i = (i + 1) % size {
		home := sh.home(sh.slots[i].tag.id())
		searchCrossesGap := distance(home, i) >= distance(gap, i)
		if searchCrossesGap {
			sh.slots[gap] = sh.slots[i]
			gap = i
		}
	}
	sh.slots[gap] = slot{}
	sh.count--
}

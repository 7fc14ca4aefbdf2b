package memory

import (
	"math/bits"
	"sync"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// shard is an open-addressed table with linear probing, in one cache line.
// Calls only add and overwrite; reclaim.go removes.
type shard struct {
	mu      sync.Mutex
	slots   []slot
	count   int
	limit   int   // count stays at or below it, and it below len(slots)
	soonest int64 // no state that was live when written is fresh before this
	logs    map[uint64]*log
}

// log is the part of a sliding log's state that does not fit in a slot.
type log struct {
	base    int64
	entries []algorithm.LogEntry
	bytes   int64
}

const (
	logEntryBytes = 16
	logOverhead   = 80 // the log and its place in the map
)

func (sh *shard) home(tag uint64) int {
	i, _ := bits.Mul64(tag&hashMask, uint64(len(sh.slots)))
	return int(i)
}

// find returns the slot of tag, or the empty one where it belongs.
func (sh *shard) find(tag uint64) *slot {
	slots := sh.slots
	for i := sh.home(tag); ; i++ {
		if i == len(slots) {
			i = 0
		}
		if at := &slots[i]; at.tag&hashMask == tag || at.tag == 0 {
			return at
		}
	}
}

func (sh *shard) put(at *slot, tag uint64, state *algorithm.State) {
	if at.tag == 0 {
		sh.count++
	}
	if state.Fresh < sh.soonest {
		sh.soonest = state.Fresh
	}
	at.tag = tag
	at.pack(state)
}

func (sh *shard) load(tag uint64, state *algorithm.State) {
	at := sh.find(tag)
	at.unpack(state)
	if at.tag&classMask == logged {
		l := sh.logs[tag]
		state.Part, state.Log = l.base, l.entries
	}
}

func (s *Store) save(sh *shard, tag uint64, l *store.Limit, state *algorithm.State) {
	at := sh.find(tag)
	if at.tag == 0 && state.Fresh <= state.Last {
		return
	}
	if l.Kind == algorithm.SlidingLog {
		s.saveLog(sh, tag, state)
		state.Part = 0
	}
	sh.put(at, tag|marks(l, l.InUse(state)), state)
}

func (s *Store) saveLog(sh *shard, tag uint64, state *algorithm.State) {
	l := sh.logs[tag]
	if l == nil {
		if sh.logs == nil {
			sh.logs = make(map[uint64]*log)
		}
		l = new(log)
		sh.logs[tag] = l
	}
	// Dropping old entries leaves the array in place, so only a new array changes the size.
	if l.bytes == 0 || arrayEnd(l.entries) != arrayEnd(state.Log) {
		bytes := logOverhead + logEntryBytes*int64(cap(state.Log))
		s.bytes.Add(bytes - l.bytes)
		l.bytes = bytes
	}
	l.base, l.entries = state.Part, state.Log
}

func arrayEnd(entries []algorithm.LogEntry) *algorithm.LogEntry {
	if cap(entries) == 0 {
		return nil
	}
	return &entries[:cap(entries)][cap(entries)-1]
}

// remove empties slot i, and moves later slots back so that no probe meets a gap.
func (sh *shard) remove(i int) {
	n := len(sh.slots)
	for j := (i + 1) % n; sh.slots[j].tag != 0; j = (j + 1) % n {
		if home := sh.home(sh.slots[j].tag); (j-home+n)%n >= (j-i+n)%n {
			sh.slots[i], i = sh.slots[j], j
		}
	}
	sh.slots[i] = slot{}
	sh.count--
}

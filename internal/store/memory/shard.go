package memory

import (
	"math/bits"
	"slices"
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
	limit   int    // count stays at or below it, and it below len(slots)
	soonest int64  // no state that was live when written is fresh before this
	logs    *[]log // no gaps; a logged slot has its index in place of Part
}

// log is the part of a sliding log's state that does not fit in a slot.
type log struct {
	tag     uint64 // the hash part of its slot's
	base    int64
	entries []algorithm.LogEntry
	bytes   int64
}

const (
	logEntryBytes = 16
	logOverhead   = 80 // the log, and room for the list of them to grow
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
		l := sh.logOf(at)
		state.Part, state.Log = l.base, l.entries
	}
}

func (s *Store) save(sh *shard, tag uint64, l *store.Limit, state *algorithm.State) {
	at := sh.find(tag)
	if at.tag == 0 && state.Fresh <= state.Last {
		return
	}
	if l.Kind == algorithm.SlidingLog {
		state.Part = s.saveLog(sh, at, tag, state)
	}
	sh.put(at, tag|marks(l, l.InUse(state)), state)
}

func (sh *shard) logOf(at *slot) *log { return &(*sh.logs)[at.part()] }

// saveLog returns the index of the log.
func (s *Store) saveLog(sh *shard, at *slot, tag uint64, state *algorithm.State) int64 {
	index := at.part()
	if at.tag&classMask != logged {
		if sh.logs == nil {
			sh.logs = new([]log)
		}
		index, *sh.logs = int64(len(*sh.logs)), append(*sh.logs, log{tag: tag})
	}
	l := &(*sh.logs)[index]
	// Dropping old entries leaves the array in place, so only a new array changes the size.
	if l.bytes == 0 || arrayEnd(l.entries) != arrayEnd(state.Log) {
		bytes := logOverhead + logEntryBytes*int64(cap(state.Log))
		s.bytes.Add(bytes - l.bytes)
		l.bytes = bytes
	}
	l.base, l.entries = state.Part, state.Log
	return index
}

// dropLog gives the place of a slot's log to the last one.
func (s *Store) dropLog(sh *shard, at *slot) {
	logs, index := *sh.logs, at.part()
	last := len(logs) - 1
	s.bytes.Add(-logs[index].bytes)
	if moved := sh.find(logs[last].tag); moved.tag&classMask == logged {
		var state algorithm.State
		moved.unpack(&state)
		state.Part = index
		moved.pack(&state)
	}
	logs[index] = logs[last]
	*sh.logs = slices.Delete(logs, last, last+1)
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

package memory

import (
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
)

// log is the part of a sliding log's state that does not fit in a slot. A
// shard's logs are a list with no gaps, and a slot has its log's index in place
// of Part. Only a holder of the shard's mutex uses such a slot.
type log struct {
	id      uint64
	baseSum int64 // the state's Part
	entries []algorithm.LogEntry
	bytes   int64 // as counted in Store.bytes
}

const (
	logEntryBytes = 16
	logOverhead   = 80 // the log, and room for the list of them to grow
)

// saveLogLocked keeps the entries of state, and returns the index of their log.
func (p *place) saveLogLocked(state *algorithm.State) (index int64) {
	sh := p.shard
	index = p.slot.part()
	if p.tag.class() != Logged {
		index = int64(len(sh.logs))
		sh.logs = append(sh.logs, log{id: p.id})
	}
	l := &sh.logs[index]
	// Dropping old entries leaves the array in place, so only a new array changes the size.
	if l.bytes == 0 || arrayEnd(l.entries) != arrayEnd(state.Log) {
		bytes := logOverhead + logEntryBytes*int64(cap(state.Log))
		p.store.bytes.Add(bytes - l.bytes)
		l.bytes = bytes
	}
	l.baseSum = state.Part
	l.entries = state.Log
	return index
}

// dropLogLocked removes the log of a slot, and moves the last log to its index.
func (s *Store) dropLogLocked(sh *shard, at *slot) {
	index := at.part()
	last := len(sh.logs) - 1
	s.bytes.Add(-sh.logs[index].bytes)

	tb := sh.table.Load()
	ownerOfLast, t := tb.find(sh.logs[last].id)
	if t.class() == Logged {
		tb.slots[ownerOfLast].setPart(index)
	}
	sh.logs[index] = sh.logs[last]
	sh.logs = slices.Delete(sh.logs, last, last+1)
}

// shrinkLogsLocked lets go of a list that is mostly unused.
func (sh *shard) shrinkLogsLocked() {
	if len(sh.logs) < cap(sh.logs)*3/5 {
		sh.logs = slices.Clone(sh.logs)
	}
}

// arrayEnd identifies the array behind entries, wherever in it they start.
func arrayEnd(entries []algorithm.LogEntry) *algorithm.LogEntry {
	if cap(entries) == 0 {
		return nil
	}
	whole := entries[:cap(entries)]
	return &whole[len(whole)-1]
}

package memory

import (
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
)

// log is the part of a sliding log's state that does not fit in a slot. A
// shard's logs are a list with no gaps, and a slot has its log's index in place
// of Part.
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

func (sh *shard) logLocked(at *slot) *log {
	return &(*sh.logs)[at.part()]
}

// saveLogLocked keeps the entries of state, and returns the index of their log.
func (s *Store) saveLogLocked(sh *shard, at *slot, id uint64, state *algorithm.State) int64 {
	index := at.part()
	if at.tag.class() != logged {
		index = sh.addLogLocked(id)
	}
	l := &(*sh.logs)[index]
	// Dropping old entries leaves the array in place, so only a new array changes the size.
	if l.bytes == 0 || arrayEnd(l.entries) != arrayEnd(state.Log) {
		bytes := logOverhead + logEntryBytes*int64(cap(state.Log))
		s.bytes.Add(bytes - l.bytes)
		l.bytes = bytes
	}
	l.baseSum = state.Part
	l.entries = state.Log
	return index
}

func (sh *shard) addLogLocked(id uint64) (index int64) {
	if sh.logs == nil {
		sh.logs = new([]log)
	}
	*sh.logs = append(*sh.logs, log{id: id})
	return int64(len(*sh.logs) - 1)
}

// dropLogLocked removes the log of a slot, and moves the last log to its index.
func (s *Store) dropLogLocked(sh *shard, at *slot) {
	logs := *sh.logs
	index := at.part()
	last := len(logs) - 1
	s.bytes.Add(-logs[index].bytes)

	ownerOfLast := sh.findLocked(logs[last].id)
	if ownerOfLast.tag.class() == logged {
		ownerOfLast.setPart(index)
	}
	logs[index] = logs[last]
	*sh.logs = slices.Delete(logs, last, last+1)
}

// shrinkLogsLocked lets go of a list that is mostly unused.
func (sh *shard) shrinkLogsLocked() {
	if sh.logs != nil && len(*sh.logs) < cap(*sh.logs)*3/5 {
		*sh.logs = slices.Clone(*sh.logs)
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

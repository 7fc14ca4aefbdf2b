package redisscript

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

const (
	recordSize = idSize + 2*countSize + 2*timeSize
	rowSize    = timeSize + countSize
)

// UnreadableError says that a key holds something that Sluice did not write.
type UnreadableError struct {
	Key, Reason string
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("cannot read the Redis key %q (%s): delete it, or reset the client", e.Key, e.Reason)
}

// Decode fills in the results of the entries that c was encoded from, once a
// reply has been delivered.
func (c *Call) Decode(entries []store.Entry) error {
	defer func() { c.valueReplies, c.otherReplies = nil, nil }()
	if err := unreadable(c.values, c.valueReplies); err != nil {
		return err
	}
	if err := unreadable(c.others, c.otherReplies); err != nil {
		return err
	}
	c.cells = slices.Grow(c.cells[:0], len(entries))[:len(entries)]
	for i, at := range c.places {
		var state algorithm.State
		if limit := entries[i].Limit; hasOwnKey(limit) {
			report, _ := c.otherReplies[at.index].(string)
			var ok bool
			if state, ok = readReport(report, limit.Kind); !ok {
				return &UnreadableError{c.others[at.index], "its parts disagree"}
			}
		} else {
			value, _ := c.valueReplies[at.index].(string)
			state = findRecord(value, at.id)
		}
		c.cells[i] = store.Cell{State: state}
	}
	c.decide(entries)
	return nil
}

// decide repeats the script's decision on c.cells.
func (c *Call) decide(entries []store.Entry) {
	if c.op != store.Adjust {
		store.Decide(c.op, c.now, c.maxWait, 0, entries, c.cells)
	}
	for i := range entries {
		e, cell := &entries[i], &c.cells[i]
		switch {
		case c.op != store.Adjust:
		case hasOwnKey(e.Limit): // reported as the adjustment left it
			e.Result = store.Result{}
			e.Describe(&cell.State, c.now, c.maxWait)
			if e.Cost > 0 {
				e.At = cell.Last
			}
		default:
			store.Decide(c.op, c.now, c.maxWait, 0, entries[i:i+1], c.cells[i:i+1])
		}
		if e.Limit.Kind == algorithm.Concurrent && e.Cost > 0 && (e.Charged || c.op == store.Adjust) {
			e.At = c.places[i].lease
		}
	}
}

// unreadable returns the first problem that the script found with the keys.
func unreadable(keys []string, replies []any) error {
	for i, reply := range replies {
		if reason, ok := reply.([]any); ok {
			return &UnreadableError{keys[i], fmt.Sprint(reason...)}
		}
	}
	return nil
}

func readRecord(s string) (id int64, state algorithm.State) {
	id, s = readUint(s, idSize)
	state.Used, s = readUint(s, countSize)
	state.Part, s = readUint(s, countSize)
	state.Last, s = readUint(s, timeSize)
	state.Fresh, _ = readUint(s, timeSize)
	return id, state
}

func findRecord(value string, id int64) algorithm.State {
	for ; len(value) >= recordSize; value = value[recordSize:] {
		if found, _ := readUint(value, idSize); found == id {
			_, state := readRecord(value)
			return state
		}
	}
	return algorithm.State{}
}

// readReport reads the state of a log or of leases. A log comes with a few of
// its rows only, which answer this one call as all of them would.
func readReport(report string, kind algorithm.Kind) (state algorithm.State, ok bool) {
	if len(report) < recordSize {
		return state, false
	}
	_, state = readRecord(report)
	if kind == algorithm.Concurrent {
		if state.Used > 0 {
			state.Fresh = algorithm.Never
		}
		return state, true
	}
	var row algorithm.LogEntry
	for rows := report[recordSize:]; len(rows) >= rowSize; {
		before := row
		row.At, rows = readUint(rows, timeSize)
		row.Sum, rows = readUint(rows, countSize)
		if row.At < before.At || row.Sum < before.Sum {
			return state, false
		}
		if row != before {
			state.Log = append(state.Log, row)
		}
	}
	return state, row.Sum == state.Used
}

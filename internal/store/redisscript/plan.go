package redisscript

import (
	"encoding/binary"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// The widths of the little-endian numbers in plans and records, in bytes.
const (
	indexSize = 2
	idSize    = 6
	countSize = 6
	timeSize  = 7
)

// appendPlan adds a plan that makes the call the given number of times at once.
// It fits exactly when the last of those calls would, had they come one by one.
// ENTRY in batch.lua is the layout.
func (c *Call) appendPlan(b []byte, times int64) []byte {
	for i := range c.charges {
		ch := &c.charges[i]
		costAhead := (times - 1) * ch.cost
		b = append(b, byte(c.op))
		b = appendUint(b, ch.recordID, idSize)
		b = appendUint(b, int64(ch.keyIndex+1), indexSize)
		b = appendUint(b, int64(ch.group), indexSize)
		b = appendUint(b, ch.limit.N, countSize)
		b = appendUint(b, ch.limit.Period, countSize)
		b = appendUint(b, ch.limit.Capacity, countSize)
		b = appendUint(b, costAhead+ch.cost, timeSize)
		b = appendUint(b, costAhead+ch.need, countSize)
		b = appendUint(b, ch.ticket, timeSize)

		lengthAt := len(b)
		b = c.appendDetail(append(b, 0), ch, costAhead)
		b[lengthAt] = byte(len(b) - lengthAt - 1)
	}
	return b
}

// appendDetail adds what only some algorithms need to know.
func (c *Call) appendDetail(b []byte, ch *charge, costAhead int64) []byte {
	p := &ch.limit.Params
	switch {
	case p.Calendar != algorithm.NoCalendar:
		return append(b, c.calendars.around(p, c.sentAt)...)
	case p.Kind == algorithm.Concurrent:
		return appendUint(b, c.leaseTerm, timeSize)
	case p.Interval != 0:
		// room is the most that may be owed for the call to fit, in nanoseconds.
		room := (p.Capacity - ch.need) * p.Interval
		if p.Kind == algorithm.LeakyBucket {
			room = p.Tolerance(c.maxWait)
		}
		room -= costAhead * p.Interval
		b = appendUint(b, p.Interval/1000, countSize)
		b = appendUint(b, p.Interval%1000, 2)
		b = appendUint(b, room/1000, timeSize)
		return appendUint(b, room%1000, 2)
	}
	return b
}

// canMerge reports whether the call could be admitted the given number of times
// at once, if its limits were unused. Only then is a merged plan worth trying.
func (c *Call) canMerge(times int64) bool {
	if c.op != store.Take {
		return false
	}
	for i := range c.charges {
		ch := &c.charges[i]
		costAhead := (times - 1) * ch.cost
		if ch.need < ch.cost || costAhead+ch.need > ch.limit.MaxNeed() {
			return false
		}
		if ch.limit.Kind == algorithm.LeakyBucket && costAhead > ch.limit.Tolerance(c.maxWait)/ch.limit.Interval {
			return false
		}
	}
	return true
}

func appendUint(b []byte, n int64, size int) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(n))[:len(b)+size]
}

func readUint(s string, size int) (n int64, rest string) {
	var bytes [8]byte
	copy(bytes[:], s[:size])
	return int64(binary.LittleEndian.Uint64(bytes[:])), s[size:]
}

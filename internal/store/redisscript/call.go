package redisscript

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// The widths of the little-endian numbers in plans and records, in bytes.
const (
	idSize    = 6
	countSize = 6
	timeSize  = 7
)

// MaxEntries is the most limits in one call. Lua's stack sets it.
const MaxEntries = 1000

// Call is one operation on its way through the script. It can be used again
// and again, by one goroutine at a time.
type Call struct {
	op      store.Op
	maxWait int64
	plan    []byte
	kinds   kindSet
	values  []string // the keys of values
	others  []string // the keys of logs and leases
	places  []place  // for each entry

	now                        int64
	valueReplies, otherReplies []any
	cells                      []store.Cell

	names     namer
	calendars calendars
	leaseTerm int64
}

// A place is where an entry's state is kept.
type place struct {
	index int // in values or others
	id    int64
	lease int64
}

// NewCall returns a Call whose keys begin with prefix and hide clients under
// secret, and whose leases last for leaseTerm.
func NewCall(prefix, secret string, leaseTerm time.Duration) *Call {
	return &Call{names: newNamer(prefix, secret), calendars: calendars{}, leaseTerm: leaseTerm.Microseconds()}
}

// Encode makes c the given operation. The time is the caller's best idea of
// Redis's clock. c keeps no reference to the entries.
func (c *Call) Encode(op store.Op, maxWait, now int64, entries []store.Entry) error {
	if len(entries) > MaxEntries {
		return fmt.Errorf("one call has %d limits, and Redis takes at most %d", len(entries), MaxEntries)
	}
	c.op, c.maxWait, c.kinds = op, maxWait, 0
	c.plan, c.values, c.others, c.places = c.plan[:0], c.values[:0], c.others[:0], c.places[:0]
	for i := range entries {
		e := &entries[i]
		at := place{index: c.keyIndex(entries, i), id: recordID(e.Limit)}
		var ticket int64
		if op == store.Adjust && e.Cost <= 0 {
			ticket = e.At
		} else if e.Limit.Kind == algorithm.Concurrent && e.Cost > 0 {
			ticket = 1 + rand.Int64N(1<<53-1) //nolint:gosec // ids only have to differ
		}
		at.lease = ticket
		c.places = append(c.places, at)
		c.kinds |= 1 << e.Limit.Kind

		var cost, need int64
		if op == store.Take || op == store.Adjust {
			most := algorithm.MaxUse * e.Limit.Capacity
			cost = max(min(e.Cost, most), -most)
		}
		if op == store.Take || op == store.Peek {
			cost, need = max(cost, 0), e.Need
		}
		b := appendUint(append(c.plan, byte(op)), at.id, idSize)
		b = appendUint(b, int64(at.index+1), 2)
		b = appendUint(b, int64(e.Group), 2)
		b = appendUint(b, e.Limit.N, countSize)
		b = appendUint(b, e.Limit.Period, countSize)
		b = appendUint(b, e.Limit.Capacity, countSize)
		b = appendUint(b, cost, timeSize)
		b = appendUint(b, need, countSize)
		b = append(appendUint(b, ticket, timeSize), 0)
		c.plan = c.appendDetail(b, &e.Limit.Params, need, now)
		c.plan[len(b)-1] = byte(len(c.plan) - len(b))
	}
	return nil
}

// keyIndex finds or adds the key of entry i.
func (c *Call) keyIndex(entries []store.Entry, i int) int {
	e := &entries[i]
	if hasOwnKey(e.Limit) {
		c.others = append(c.others, c.names.key(e))
		return len(c.others) - 1
	}
	for j := i - 1; j >= 0; j-- {
		if SameKey(&entries[j], e) {
			return c.places[j].index
		}
	}
	c.values = append(c.values, c.names.key(e))
	return len(c.values) - 1
}

// appendDetail adds what only some algorithms need to know.
func (c *Call) appendDetail(b []byte, p *algorithm.Params, need, now int64) []byte {
	switch {
	case p.Calendar != algorithm.NoCalendar:
		return append(b, c.calendars.around(p, now)...)
	case p.Kind == algorithm.Concurrent:
		return appendUint(b, c.leaseTerm, timeSize)
	case p.Interval != 0:
		room := (p.Capacity - need) * p.Interval
		if p.Kind == algorithm.LeakyBucket {
			room = p.Tolerance(c.maxWait)
		}
		b = appendUint(appendUint(b, p.Interval/1000, countSize), p.Interval%1000, 2)
		return appendUint(appendUint(b, room/1000, timeSize), room%1000, 2)
	}
	return b
}

// Key is one of the call's keys, by which a Cluster routes it.
func (c *Call) Key() string {
	if len(c.values) > 0 {
		return c.values[0]
	}
	return c.others[0]
}

// KeyCount is how many keys the call names.
func (c *Call) KeyCount() int { return len(c.values) + len(c.others) }

func appendUint(b []byte, n int64, size int) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(n))[:len(b)+size]
}

func readUint(s string, size int) (n int64, rest string) {
	for i := size - 1; i >= 0; i-- {
		n = n<<8 | int64(s[i])
	}
	return n, s[size:]
}

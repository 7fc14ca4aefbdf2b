package redisscript

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// Call is one operation on its way through the script. It is encoded, sent in a
// Batch, and decoded. It can then be used again, by one goroutine at a time.
type Call struct {
	op      store.Op
	maxWait int64
	sentAt  int64 // the caller's estimate of Redis's clock
	charges []charge
	plan    []byte
	kinds   kindSet
	values  []string // the keys of values
	others  []string // the keys of logs and leases

	answer answer
	cells  []store.Cell

	names     namer
	calendars calendars
	leaseTerm int64
}

// A charge is one entry of a call, as the script is told it.
type charge struct {
	limit      *store.Limit
	recordID   int64
	keyIndex   int // in values or others
	group      int
	cost, need int64
	ticket     int64 // of the charge to refund, or the id of a lease
}

// NewCall returns a Call whose keys begin with prefix and hide clients under
// secret, and whose leases last for leaseTerm.
func NewCall(prefix, secret string, leaseTerm time.Duration) *Call {
	return &Call{names: newNamer(prefix, secret), calendars: calendars{}, leaseTerm: leaseTerm.Microseconds()}
}

// Encode makes c the given operation. The time is the caller's estimate of
// Redis's clock. c keeps no reference to the entries.
//
// An Adjust of a concurrency limit by 0 renews the lease At. If Redis has lost
// that lease, it is restored with Need slots.
func (c *Call) Encode(op store.Op, maxWait, now int64, entries []store.Entry) {
	c.op = op
	c.maxWait = maxWait
	c.sentAt = now
	c.kinds = 0
	c.charges = c.charges[:0]
	c.values = c.values[:0]
	c.others = c.others[:0]
	for i := range entries {
		e := &entries[i]
		c.kinds |= 1 << e.Limit.Kind
		c.charges = append(c.charges, charge{
			limit:    e.Limit,
			recordID: recordID(e.Limit),
			keyIndex: c.addKey(entries, i),
			group:    e.Group,
			cost:     costOf(op, e),
			need:     needOf(op, e),
			ticket:   ticketOf(op, e),
		})
	}
	c.plan = c.appendPlan(c.plan[:0], 1)
}

// costOf cuts the cost down to what a state can hold, which keeps it exact in Lua.
func costOf(op store.Op, e *store.Entry) int64 {
	most := algorithm.MaxUse * e.Limit.Capacity
	switch op {
	case store.Take:
		return max(min(e.Cost, most), 0)
	case store.Adjust:
		return max(min(e.Cost, most), -most)
	}
	return 0
}

func needOf(op store.Op, e *store.Entry) int64 {
	renewsLease := op == store.Adjust && e.Cost == 0 && e.Limit.Kind == algorithm.Concurrent
	if op == store.Take || op == store.Peek || renewsLease {
		return e.Need
	}
	return 0
}

func ticketOf(op store.Op, e *store.Entry) int64 {
	switch {
	case op == store.Adjust && e.Cost <= 0:
		return e.At
	case e.Limit.Kind == algorithm.Concurrent && e.Cost > 0:
		return 1 + rand.Int64N(1<<53-1) //nolint:gosec // the ids of leases only have to differ
	}
	return 0
}

// addKey returns the index of the key of entry i, and adds the key if it is new.
func (c *Call) addKey(entries []store.Entry, i int) int {
	e := &entries[i]
	if hasOwnKey(e.Limit) {
		c.others = append(c.others, c.names.key(e))
		return len(c.others) - 1
	}
	for j := i - 1; j >= 0; j-- {
		if SameKey(&entries[j], e) {
			return c.charges[j].keyIndex
		}
	}
	c.values = append(c.values, c.names.key(e))
	return len(c.values) - 1
}

// Op is the call's operation.
func (c *Call) Op() store.Op { return c.op }

// Key is one of the call's keys, by which a Cluster routes it.
func (c *Call) Key() string {
	if len(c.values) > 0 {
		return c.values[0]
	}
	return c.others[0]
}

// KeyCount is how many keys the call names.
func (c *Call) KeyCount() int { return len(c.values) + len(c.others) }

// SharesKeys reports whether two calls name the same keys.
func (c *Call) SharesKeys(other *Call) bool {
	return slices.Equal(c.values, other.values) && slices.Equal(c.others, other.others)
}

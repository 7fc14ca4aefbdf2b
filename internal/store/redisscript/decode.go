package redisscript

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// Unread reports whether the script could not read one of the call's keys. Such
// a call has changed nothing.
func (c *Call) Unread() bool { return c.answer.unreadable() }

// Decode fills in the results of the entries that c was encoded from, once a
// reply has been delivered.
func (c *Call) Decode(entries []store.Entry) error {
	err := c.decode(entries)
	c.answer = answer{} // or an idle Call would keep a whole reply alive
	return err
}

func (c *Call) decode(entries []store.Entry) error {
	if err := c.readStates(); err != nil {
		return err
	}
	if c.op == store.Adjust {
		c.repeatAdjustment(entries)
	} else {
		c.chargeCallsAhead()
		store.Decide(c.op, c.answer.now, c.maxWait, 0, entries, c.cells)
	}
	for i := range entries {
		e := &entries[i]
		charged := e.Cost > 0 && (e.Charged || c.op == store.Adjust)
		if charged && e.Limit.Kind == algorithm.Concurrent {
			e.At = c.charges[i].ticket
		}
	}
	if c.op == store.Take {
		return c.compareVerdicts(entries)
	}
	return nil
}

// readStates fills c.cells with the state of each entry, as the script found it.
func (c *Call) readStates() error {
	for i, state := range c.answer.states {
		if reason, unread := state.([]any); unread {
			key := slices.Concat(c.values, c.others)[i]
			return store.MarkNotRun(unreadableError(key, fmt.Sprint(reason...)))
		}
	}
	c.cells = c.cells[:0]
	for i := range c.charges {
		ch := &c.charges[i]
		if !hasOwnKey(ch.limit) {
			value, _ := c.answer.states[ch.keyIndex].(string)
			c.cells = append(c.cells, store.Cell{State: findRecord(value, ch.recordID)})
			continue
		}
		report, _ := c.answer.states[len(c.values)+ch.keyIndex].(string)
		state, ok := readReport(report, ch.limit.Kind)
		if !ok {
			return unreadableError(c.others[ch.keyIndex], "its parts disagree")
		}
		c.cells = append(c.cells, store.Cell{State: state})
	}
	return nil
}

func unreadableError(key, reason string) error {
	return fmt.Errorf("cannot read the Redis key %q (%s): delete it, or reset the client", key, reason)
}

// chargeCallsAhead turns the states that a merged plan found into those that this
// call would have found, had the calls come one by one.
func (c *Call) chargeCallsAhead() {
	for i := range c.charges {
		ch := &c.charges[i]
		if cost := c.answer.callsAhead * ch.cost; cost > 0 {
			state := &c.cells[i].State
			ch.limit.Advance(state, c.answer.now)
			ch.limit.Add(state, cost)
		}
	}
}

// repeatAdjustment gives the results of an Adjust. The script reports a value as
// it found it, but a log or a set of leases as it left it.
func (c *Call) repeatAdjustment(entries []store.Entry) {
	for i := range entries {
		e, cell := &entries[i], &c.cells[i]
		if !hasOwnKey(e.Limit) {
			store.Decide(store.Adjust, c.answer.now, c.maxWait, 0, entries[i:i+1], c.cells[i:i+1])
			continue
		}
		e.Result = store.Result{}
		e.Describe(&cell.State, c.answer.now, c.maxWait)
		if e.Cost > 0 {
			e.At = cell.Last
		}
	}
}

// compareVerdicts fails if Go and the script differ on which entries were charged.
// That is a fault in one of them, and the figures cannot be trusted.
func (c *Call) compareVerdicts(entries []store.Entry) error {
	admitted := !c.answer.refuses(0)
	for i := range entries {
		e := &entries[i]
		charged := admitted && !c.answer.refuses(e.Group)
		if charged != e.Charged {
			return fmt.Errorf("the script and Sluice disagree on whether the limit %q of %q was charged (the script says %t): please report this",
				e.Limit.Name, e.Limit.Scope, charged)
		}
	}
	return nil
}

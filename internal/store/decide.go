package store

import "github.com/sluice/sluice/internal/algorithm"

// Cell is the state of one entry during a call.
type Cell struct {
	algorithm.State
	// Changed says that the state has to be stored, or dropped if it is fresh.
	Changed bool
}

// Decide is the meaning of Store.Apply: it does op at now to cells, which hold
// the stored state of the entries, and fills in the results. A slot taken from
// a concurrency limit that had none gets generation as its ticket.
func Decide(op Op, now, maxWait, generation int64, entries []Entry, cells []Cell) {
	for i := range entries {
		e, c := &entries[i], &cells[i]
		e.Result = Result{}
		if op == Reset {
			*c = Cell{Changed: true}
		}
		if e.Limit.Advance(&c.State, now) {
			c.Changed = true
		}
		if op == Take || op == Peek {
			e.Check(&c.State, now, maxWait)
		}
	}
	admitted := op == Take && fits(entries, 0)
	for i := range entries {
		e, c := &entries[i], &cells[i]
		e.Charged = admitted && (e.Group == 0 || fits(entries, e.Group))
		switch {
		case (e.Charged || op == Adjust) && e.Cost > 0:
			if e.Limit.Kind == algorithm.Concurrent && c.Used == 0 {
				c.Part = generation
			}
			e.At, c.Changed = e.Limit.Add(&c.State, e.Cost), true
		case op == Adjust && e.Cost < 0:
			e.Limit.Refund(&c.State, -e.Cost, e.At)
			c.Changed = true
		}
		e.Describe(&c.State, now, maxWait)
	}
}

func fits(entries []Entry, group int) bool {
	for i := range entries {
		if entries[i].Group == group && entries[i].Outcome != Allowed {
			return false
		}
	}
	return true
}

// Check sets Outcome, RetryAfter and Delay from a state advanced to now.
func (e *Entry) Check(s *algorithm.State, now, maxWait int64) {
	if e.Need == 0 {
		return
	}
	if wait := e.Limit.Wait(s, e.Need, maxWait); wait > 0 {
		e.Outcome, e.RetryAfter = Refused, wait+s.Last-now
	} else if delay := e.Limit.Delay(s); delay > 0 {
		e.Delay = delay + s.Last - now
	}
}

// Describe sets Remaining, Next and Reset from the state that the call left.
func (e *Entry) Describe(s *algorithm.State, now, maxWait int64) {
	e.Remaining = e.Limit.Remaining(s, maxWait)
	if e.Next = e.Limit.Next(s, e.Remaining, maxWait); e.Next > 0 {
		e.Next += s.Last - now
	}
	e.Reset = s.Fresh
	if s.Fresh == algorithm.Never {
		e.Reset = now + algorithm.SlotHint
	}
}

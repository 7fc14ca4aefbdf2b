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
	// Check every entry before any is charged.
	for i := range entries {
		e, cell := &entries[i], &cells[i]
		e.Result = Result{}
		if op == Reset {
			*cell = Cell{Changed: true}
		}
		if e.Limit.Advance(&cell.State, now) {
			cell.Changed = true
		}
		if op == Take || op == Peek {
			e.Check(&cell.State, now, maxWait)
		}
	}

	admitted := op == Take && groupFits(entries, 0)
	for i := range entries {
		e, cell := &entries[i], &cells[i]
		e.Charged = admitted && (e.Group == 0 || groupFits(entries, e.Group))
		if e.Charged || op == Adjust {
			e.applyCost(cell, op, generation)
		}
		e.Describe(&cell.State, now, maxWait)
	}
}

func groupFits(entries []Entry, group int) bool {
	for i := range entries {
		if entries[i].Group == group && entries[i].Outcome != Allowed {
			return false
		}
	}
	return true
}

// applyCost charges the entry's cost to cell, or refunds it if it is negative.
func (e *Entry) applyCost(cell *Cell, op Op, generation int64) {
	switch {
	case e.Cost > 0:
		e.Limit.StartGeneration(&cell.State, generation)
		e.At = e.Limit.Add(&cell.State, e.Cost)
		cell.Changed = true
	case e.Cost < 0 && op == Adjust:
		e.Limit.Refund(&cell.State, -e.Cost, e.At)
		cell.Changed = true
	}
}

// Check sets Outcome, RetryAfter and Delay from a state advanced to now.
func (e *Entry) Check(s *algorithm.State, now, maxWait int64) {
	if e.Need == 0 {
		return
	}
	wait := e.Limit.Wait(s, e.Need, maxWait)
	if wait > 0 {
		e.Outcome = Refused
		e.RetryAfter = s.FromNow(wait, now)
		return
	}
	e.Delay = s.FromNow(e.Limit.Delay(s), now)
}

// Describe sets the figures of Result from the state that the call left.
func (e *Entry) Describe(s *algorithm.State, now, maxWait int64) {
	e.InUse = e.Limit.InUse(s)
	e.Remaining = e.Limit.Remaining(s, maxWait)
	e.Next = s.FromNow(e.Limit.Next(s, e.Remaining, maxWait), now)
	e.WindowEnd = e.Limit.OpenWindowEnd(s)
	e.Reset = s.Fresh
	if s.Fresh == algorithm.Never {
		e.Reset = now + algorithm.SlotHint
	}
}

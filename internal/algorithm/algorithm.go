// Package algorithm holds the limits as people state them (Spec) and the
// algorithms as pure functions of a state, a time and a cost (Params).
//
// Times are Unix microseconds and all arithmetic is exact. Each algorithm has
// one file and the same five verbs: advance, wait, add, refund and remaining.
package algorithm

import (
	"math"
	"slices"
	"time"
)

const (
	// MaxUse is how many capacities a state can hold: one, and ten of debt.
	MaxUse = 11
	// MaxCost is the largest cost told apart; it is more than any limit can hold.
	MaxCost = 20 * MaxN
	// Skew is how much older than the latest timestamp another may be and still
	// count as it. Anything older means that the clock was set back.
	Skew = 2_000_000
	// Never is the Fresh of a state that time does not renew.
	Never = math.MaxInt64
	// SlotHint is the wait suggested when every concurrency slot is held.
	SlotHint = 1_000_000
)

// Params is a valid limit, ready for arithmetic. Spec.Compile makes one.
type Params struct {
	Kind     Kind
	Calendar Calendar
	N        int64
	Period   int64 // nominal for calendar windows, 0 for Concurrent
	Capacity int64 // the most that a fresh state admits at once
	Queue    int64 // LeakyBucket: how many turns a request may wait
	Interval int64 // GCRA and LeakyBucket: nanoseconds per unit of cost
	Location *time.Location

	byN, byPeriod, byInterval, byCapacity divisor
}

// State is one key's use of one limit. The zero value is fresh. Each
// algorithm's file says what it keeps in Used and Part.
type State struct {
	Used  int64
	Part  int64
	Last  int64 // the time that the other fields describe
	Fresh int64 // from this time on the state equals the zero value
	Log   []LogEntry
}

// Advance brings s to now, and reports whether the clock was set back. Such a
// state must be stored even on a refusal, or it would never age. Afterwards
// s.Last is the time to decide at, up to Skew later than now. Advance does not
// write to the array behind s.Log, so a copy of s may be advanced and dropped.
func (p *Params) Advance(s *State, now int64) (rebased bool) {
	if back := s.Last - now; back > Skew {
		p.rebase(s, back)
		rebased = true
	}
	now = max(now, s.Last)
	if now >= s.Fresh {
		*s = State{Last: now, Fresh: now}
		return rebased
	}
	switch p.Kind {
	case TokenBucket:
		p.bucketAdvance(s, now)
	case FixedWindow:
		p.windowAdvance(s, now)
	case SlidingLog:
		p.logAdvance(s, now)
	case SlidingCounter:
		p.counterAdvance(s, now)
	}
	s.Last = now
	return rebased
}

// rebase moves s into the past, as if no time had gone by during the step.
func (p *Params) rebase(s *State, back int64) {
	s.Last -= back
	if s.Fresh != Never {
		s.Fresh -= back
	}
	switch p.Kind {
	case FixedWindow:
		s.Part = 0
		p.windowAdd(s, 0)
	case SlidingCounter:
		s.Used, s.Part = s.Used+s.Part, 0
		p.counterAdd(s, 0)
	case SlidingLog:
		s.Log = slices.Clone(s.Log)
		for i := range s.Log {
			s.Log[i].At -= back
		}
	}
}

// MaxNeed is the largest cost that can ever fit.
func (p *Params) MaxNeed() int64 {
	if p.Kind == LeakyBucket {
		return (MaxUse - 1) * p.Capacity
	}
	return p.Capacity
}

// Wait is the time from s.Last until need fits, for 0 < need <= MaxNeed.
// maxWait is how long the caller would queue in a leaky bucket.
func (p *Params) Wait(s *State, need, maxWait int64) int64 {
	var wait int64
	switch p.Kind {
	case TokenBucket:
		wait = p.bucketWait(s, need)
	case GCRA:
		wait = p.gcraWait(s, need)
	case FixedWindow:
		wait = p.windowWait(s, need)
	case SlidingLog:
		wait = p.logWait(s, need)
	case SlidingCounter:
		wait = p.counterWait(s, need)
	case LeakyBucket:
		wait = p.leakyWait(s, maxWait)
	case Concurrent:
		wait = p.slotWait(s, need)
	}
	// Fresh comes first only when the limit was lowered since the last write.
	return min(wait, s.Fresh-s.Last)
}

// Add charges cost at s.Last, into debt if need be, and returns the ticket
// that Refund takes.
func (p *Params) Add(s *State, cost int64) (ticket int64) {
	cost = min(cost, MaxUse*p.Capacity)
	switch p.Kind {
	case TokenBucket:
		p.bucketAdd(s, cost)
	case GCRA, LeakyBucket:
		p.gcraAdd(s, cost)
		return s.Fresh
	case FixedWindow:
		return p.windowAdd(s, cost)
	case SlidingLog:
		p.logAdd(s, cost)
	case SlidingCounter:
		return p.counterAdd(s, cost)
	case Concurrent:
		return p.slotAdd(s, cost)
	}
	return s.Last
}

// Take is Advance, then Wait with no queueing, then Add if that is 0. It also
// returns InUse, and whether s has to be stored.
func (p *Params) Take(s *State, now, cost int64) (wait, inUse int64, changed bool) {
	// A bucket with room to spare is nearly every call, and needs no dispatch.
	switch {
	case now < s.Last:
	case p.Kind == TokenBucket && s.Used+cost < p.Capacity:
		if now < s.Fresh {
			p.bucketAdvance(s, now)
		} else {
			s.Used, s.Part = 0, 0
		}
		s.Used += cost
		refill, _ := p.byN.mulDiv(s.Used, p.Period, s.Part+p.N-1)
		s.Last, s.Fresh = now, now+refill
		return 0, s.Used + min(s.Part, 1), true
	case p.Kind == GCRA:
		if after := max((s.Fresh-now)*1000-s.Part, 0) + cost*p.Interval; after <= p.Capacity*p.Interval {
			s.Last = now
			setOwed(s, after)
			inUse, _ = p.byInterval.div(after + p.Interval - 1)
			return 0, inUse, true
		}
	}
	changed = p.Advance(s, now)
	if wait = p.Wait(s, cost, 0); wait == 0 {
		p.Add(s, cost)
	}
	return wait, p.InUse(s), changed || wait == 0
}

// Refund gives back amount of the charge that returned ticket.
func (p *Params) Refund(s *State, amount, ticket int64) {
	amount = min(amount, MaxUse*p.Capacity)
	switch p.Kind {
	case TokenBucket:
		p.bucketRefund(s, amount)
	case GCRA:
		p.gcraRefund(s, amount)
	case FixedWindow:
		p.windowRefund(s, amount, ticket)
	case SlidingLog:
		p.logRefund(s, amount, ticket)
	case SlidingCounter:
		p.counterRefund(s, amount, ticket)
	case LeakyBucket:
		p.leakyRefund(s, amount, ticket)
	case Concurrent:
		p.slotRefund(s, amount, ticket)
	}
}

// Remaining is how many requests of cost 1 would be admitted at s.Last.
func (p *Params) Remaining(s *State, maxWait int64) int64 {
	if p.Kind == LeakyBucket {
		return p.leakyRemaining(s, maxWait)
	}
	return max(p.Capacity-p.InUse(s), 0)
}

// InUse is how much of the capacity is taken, debt included.
func (p *Params) InUse(s *State) int64 {
	switch p.Kind {
	case TokenBucket:
		return s.Used + min(s.Part, 1)
	case GCRA, LeakyBucket:
		turns, _ := p.byInterval.div(owed(s) + p.Interval - 1)
		return turns
	case SlidingCounter:
		return p.counterEstimate(s)
	}
	return s.Used
}

// Fullness is inUse as a share of the capacity, from 0 to full.
func (p *Params) Fullness(inUse, full int64) int64 {
	share, _ := p.byCapacity.div(inUse * full)
	return min(share, full)
}

// Next is the time from s.Last until more than remaining fits, or 0 when the
// limit is full.
func (p *Params) Next(s *State, remaining, maxWait int64) int64 {
	switch {
	case p.Kind == LeakyBucket:
		return p.leakyNext(s, maxWait)
	case remaining >= p.Capacity:
		return 0
	}
	return p.Wait(s, remaining+1, maxWait)
}

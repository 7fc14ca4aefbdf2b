// Package algorithm holds the limits as people state them (Spec) and the
// algorithms as pure functions of a state, a time and a cost (Params).
//
// Times are Unix microseconds and all arithmetic is exact. Each algorithm has
// one file, which opens with its formula, and the same verbs: advance, wait,
// add and refund. This file only chooses among them. Each also has a Lua file
// of the same name in internal/store/redisscript, which must agree with it.
package algorithm

import (
	"math"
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
	// BillingDay is the day on which a Month begins. 0 means the first.
	BillingDay uint8

	N        int64
	Period   int64 // nominal for calendar windows, 0 for Concurrent
	Capacity int64 // the most that a fresh state admits at once
	Queue    int64 // LeakyBucket: how many turns a request may wait
	Interval int64 // GCRA and LeakyBucket: nanoseconds per unit of cost
	Location *time.Location

	byN, byPeriod, byInterval, byCapacity divisor
}

// State is one key's use of one limit, in the form that stores keep. It has one
// shape for all algorithms, so a store needs to know none of them; the price is
// that Used and Part mean nothing alone. Each algorithm's file reads them into
// values with names of their own. The zero value is fresh.
type State struct {
	Used  int64
	Part  int64
	Last  int64 // the time that the other fields describe
	Fresh int64 // from this time on the state equals the zero value
	Log   []LogEntry
}

// FromNow turns a wait from s.Last into one from now, which may be up to Skew
// earlier. No wait stays no wait.
func (s *State) FromNow(wait, now int64) int64 {
	if wait <= 0 {
		return 0
	}
	return wait + s.Last - now
}

// Advance brings s to now, and reports whether the clock was set back. Such a
// state must be stored even on a refusal, or it would never age. Afterwards
// s.Last is the time to decide at, up to Skew later than now. Advance does not
// write to the array behind s.Log, so a copy of s may be advanced and dropped.
func (p *Params) Advance(s *State, now int64) (setBack bool) {
	if step := s.Last - now; step > Skew {
		p.setBack(s, step)
		setBack = true
	}
	now = max(now, s.Last)
	if now >= s.Fresh {
		*s = State{Last: now, Fresh: now}
		return setBack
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
	return setBack
}

// setBack moves s into the past with a clock that was set back by step, as if
// no time had gone by.
func (p *Params) setBack(s *State, step int64) {
	s.Last -= step
	if s.Fresh != Never {
		s.Fresh -= step
	}
	switch p.Kind {
	case FixedWindow:
		p.windowSetBack(s)
	case SlidingCounter:
		p.counterSetBack(s)
	case SlidingLog:
		logSetBack(s, step)
	}
}

// MaxNeed is the largest cost that can ever fit.
func (p *Params) MaxNeed() int64 {
	if p.Kind == LeakyBucket {
		return (MaxUse - 1) * p.Capacity
	}
	return p.Capacity
}

// maxUsed is the most that a state holds, debt included.
func (p *Params) maxUsed() int64 {
	return MaxUse * p.Capacity
}

// Wait is the time from s.Last until need fits, for 0 < need <= MaxNeed.
// maxWait is how long the caller would queue in a leaky bucket.
func (p *Params) Wait(s *State, need, maxWait int64) int64 {
	var wait int64
	switch p.Kind {
	case TokenBucket:
		wait = p.bucketWait(debtOf(s), need)
	case GCRA:
		wait = p.gcraWait(backlogOf(s), need)
	case FixedWindow:
		wait = p.windowWait(windowOf(s), s.Last, need)
	case SlidingLog:
		wait = p.logWait(s, need)
	case SlidingCounter:
		wait = p.counterWait(countsOf(s), s.Last, need)
	case LeakyBucket:
		wait = p.leakyWait(s, maxWait)
	case Concurrent:
		wait = p.slotWait(s, need)
	}
	// Fresh comes first only when the limit was lowered since the last write.
	return min(wait, s.Fresh-s.Last)
}

// Add charges cost at s.Last, into debt if need be. It returns a ticket, by
// which Refund knows the charge.
func (p *Params) Add(s *State, cost int64) (ticket int64) {
	cost = min(cost, p.maxUsed())
	switch p.Kind {
	case TokenBucket:
		return p.bucketAdd(s, cost)
	case GCRA, LeakyBucket:
		return p.gcraAdd(s, cost)
	case FixedWindow:
		return p.windowAdd(s, cost)
	case SlidingLog:
		return p.logAdd(s, cost)
	case SlidingCounter:
		return p.counterAdd(s, cost)
	default:
		return p.slotAdd(s, cost)
	}
}

// Refund gives back amount of the charge that returned ticket.
func (p *Params) Refund(s *State, amount, ticket int64) {
	amount = min(amount, p.maxUsed())
	switch p.Kind {
	case TokenBucket:
		p.bucketRefund(s, amount, ticket)
	case GCRA:
		p.gcraRefund(s, amount, ticket)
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

// Take is Advance, then Wait with no queueing, then Add if the wait is 0. It
// also returns InUse, and whether s has to be stored.
//
// Nearly every call is to a bucket with room to spare. That case runs the same
// arithmetic, but chooses its algorithm once and not for each verb, which takes
// about a fifth off a decision in memory.
func (p *Params) Take(s *State, now, cost int64) (wait, inUse int64, changed bool) {
	switch {
	case p.Kind == TokenBucket && now >= s.Last:
		d := p.debtAt(s, now)
		d.tokens += cost
		if d.roundedUp() <= p.Capacity {
			s.Last = now
			p.bucketStore(s, d)
			return 0, d.roundedUp(), true
		}
	case p.Kind == GCRA && now >= s.Last:
		backlog := backlogAt(s, now) + cost*p.Interval
		if backlog <= p.Capacity*p.Interval {
			s.Last = now
			s.setBacklog(backlog)
			return 0, p.gcraInUse(backlog), true
		}
	}
	changed = p.Advance(s, now)
	wait = p.Wait(s, cost, 0)
	if wait == 0 {
		p.Add(s, cost)
		changed = true
	}
	return wait, p.InUse(s), changed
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
		return debtOf(s).roundedUp()
	case GCRA, LeakyBucket:
		return p.gcraInUse(backlogOf(s))
	case SlidingCounter:
		return p.counterEstimate(countsOf(s), s.Last)
	default:
		return s.Used
	}
}

// Fullness is inUse as a share of the capacity, from 0 to full.
func (p *Params) Fullness(inUse, full int64) int64 {
	share, _ := p.byCapacity.div(inUse * full)
	return min(share, full)
}

// Next is the time from s.Last until more than remaining fits, or 0 when the
// limit is full.
func (p *Params) Next(s *State, remaining, maxWait int64) int64 {
	if p.Kind == LeakyBucket {
		return p.leakyNext(s, maxWait)
	}
	if remaining >= p.Capacity {
		return 0
	}
	return p.Wait(s, remaining+1, maxWait)
}

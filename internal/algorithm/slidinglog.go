package algorithm

import (
	"slices"
	"sort"
)

// The sliding log:
//
//	used = the cost of the entries later than now - Period
//	a cost fits when used + cost <= N
//
// The log has one entry for each instant at which it admitted cost, oldest
// first. Debt is dated into the future, N to a period.

// MaxLog is the most entries that a log holds. Beyond it a charge joins the
// newest entry and makes it younger, which errs toward refusing.
const MaxLog = 1 << 20

// LogEntry is the cost admitted at one instant.
type LogEntry struct {
	At  int64
	Sum int64 // running, so that a wait is a binary search; only differences count
}

// sumBefore is the running sum before entry i. Part has it for the first.
func (s *State) sumBefore(i int) int64 {
	if i == 0 {
		return s.Part
	}
	return s.Log[i-1].Sum
}

// costOfOldest is the cost of the n oldest entries.
func (s *State) costOfOldest(n int) int64 {
	return s.sumBefore(n) - s.sumBefore(0)
}

// firstAfter is the index of the first entry later than t.
func (s *State) firstAfter(t int64) int {
	return sort.Search(len(s.Log), func(i int) bool { return s.Log[i].At > t })
}

// addToEntry changes the cost of entry i by delta.
func (s *State) addToEntry(i int, delta int64) {
	s.Used += delta
	for ; i < len(s.Log); i++ {
		s.Log[i].Sum += delta
	}
}

func (p *Params) logAdvance(s *State, now int64) {
	cutoff := now - p.Period
	if len(s.Log) == 0 || s.Log[0].At > cutoff {
		return
	}
	expired := s.firstAfter(cutoff)
	s.Used -= s.costOfOldest(expired)
	s.Part = s.sumBefore(expired)
	s.Log = s.Log[expired:]
}

func logSetBack(s *State, step int64) {
	s.Log = slices.Clone(s.Log)
	for i := range s.Log {
		s.Log[i].At -= step
	}
}

func (p *Params) logWait(s *State, need int64) int64 {
	excess := s.Used + need - p.N
	if excess <= 0 {
		return 0
	}
	lastToExpire := sort.Search(len(s.Log), func(i int) bool { return s.costOfOldest(i+1) >= excess })
	return s.Log[lastToExpire].At + p.Period - s.Last
}

// logAdd returns the time of the entry as the ticket.
func (p *Params) logAdd(s *State, cost int64) (ticket int64) {
	shrinkLog(s)
	cost = min(cost, p.maxUsed()-s.Used)
	for cost > 0 {
		fullPeriods := s.Used / p.N
		portion := min(cost, p.N-s.Used%p.N)
		logInsert(s, s.Last+fullPeriods*p.Period, portion)
		cost -= portion
	}
	p.logSetFresh(s)
	return s.Last
}

func logInsert(s *State, at, cost int64) {
	i := len(s.Log)
	if i > 0 && s.Log[i-1].At > at {
		i = s.firstAfter(at)
	}
	switch {
	case i > 0 && s.Log[i-1].At == at:
		i--
	case len(s.Log) >= MaxLog:
		i = min(i, len(s.Log)-1)
		s.Log[i].At = max(s.Log[i].At, at)
	default:
		s.Log = slices.Insert(s.Log, i, LogEntry{At: at, Sum: s.sumBefore(i)})
	}
	s.addToEntry(i, cost)
}

// logRefund gives back to the entry that was charged, until that expires.
func (p *Params) logRefund(s *State, amount, ticket int64) {
	i := s.firstAfter(ticket) - 1
	if i < 0 || s.Log[i].At != ticket {
		return
	}
	cost := s.Log[i].Sum - s.sumBefore(i)
	s.addToEntry(i, -min(amount, cost))
	if amount >= cost {
		s.Log = slices.Delete(s.Log, i, i+1)
	}
	shrinkLog(s)
	p.logSetFresh(s)
}

// shrinkLog lets go of an array that is mostly unused.
func shrinkLog(s *State) {
	if cap(s.Log) > 4*len(s.Log)+8 {
		s.Log = slices.Clone(s.Log)
	}
}

func (p *Params) logSetFresh(s *State) {
	if len(s.Log) == 0 {
		s.Fresh = s.Last
		return
	}
	newest := s.Log[len(s.Log)-1]
	s.Fresh = newest.At + p.Period
}

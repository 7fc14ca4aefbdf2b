package algorithm

import (
	"slices"
	"sort"
)

// The sliding log has one entry for each instant at which it admitted cost,
// oldest first. Part is the running sum before the first entry and Used the
// cost of them all. Debt is dated into the future, N to a period.

// MaxLog is the most entries that a log holds. Beyond it a charge joins the
// newest entry and makes it younger, which errs toward refusing.
const MaxLog = 1 << 20

// LogEntry is the cost admitted at one instant.
type LogEntry struct {
	At  int64
	Sum int64 // running, so that a wait is a binary search; only differences count
}

// logAfter is the index of the first entry later than t.
func logAfter(s *State, t int64) int {
	return sort.Search(len(s.Log), func(i int) bool { return s.Log[i].At > t })
}

func logSumBefore(s *State, i int) int64 {
	if i == 0 {
		return s.Part
	}
	return s.Log[i-1].Sum
}

func (p *Params) logAdvance(s *State, now int64) {
	if len(s.Log) == 0 || s.Log[0].At > now-p.Period {
		return
	}
	gone := logAfter(s, now-p.Period)
	sum := logSumBefore(s, gone)
	s.Used, s.Part, s.Log = s.Used-(sum-s.Part), sum, s.Log[gone:]
}

func (p *Params) logWait(s *State, need int64) int64 {
	short := s.Used + need - p.N
	if short <= 0 {
		return 0
	}
	i := sort.Search(len(s.Log), func(i int) bool { return s.Log[i].Sum-s.Part >= short })
	return s.Log[i].At + p.Period - s.Last
}

func (p *Params) logAdd(s *State, cost int64) {
	if cap(s.Log) > 4*len(s.Log)+8 {
		s.Log = slices.Clone(s.Log)
	}
	for cost = min(cost, MaxUse*p.N-s.Used); cost > 0; {
		chunk := min(cost, p.N-s.Used%p.N)
		logInsert(s, s.Last+s.Used/p.N*p.Period, chunk)
		cost -= chunk
	}
	s.Fresh = s.Last
	if len(s.Log) > 0 {
		s.Fresh = s.Log[len(s.Log)-1].At + p.Period
	}
}

func logInsert(s *State, at, cost int64) {
	i := len(s.Log)
	if i > 0 && s.Log[i-1].At > at {
		i = logAfter(s, at)
	}
	switch {
	case i > 0 && s.Log[i-1].At == at:
		i--
	case len(s.Log) >= MaxLog:
		i = min(i, len(s.Log)-1)
		s.Log[i].At = max(s.Log[i].At, at)
	default:
		s.Log = slices.Insert(s.Log, i, LogEntry{At: at, Sum: logSumBefore(s, i)})
	}
	logShift(s, i, cost)
}

// logShift changes the cost of entry i by delta.
func logShift(s *State, i int, delta int64) {
	s.Used += delta
	for ; i < len(s.Log); i++ {
		s.Log[i].Sum += delta
	}
}

func (p *Params) logRefund(s *State, amount, at int64) {
	i := logAfter(s, at) - 1
	if i < 0 || s.Log[i].At != at {
		return
	}
	cost := s.Log[i].Sum - logSumBefore(s, i)
	logShift(s, i, -min(amount, cost))
	if amount >= cost {
		s.Log = slices.Delete(s.Log, i, i+1)
	}
	p.logAdd(s, 0)
}

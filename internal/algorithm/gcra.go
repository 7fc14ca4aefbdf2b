package algorithm

// GCRA keeps one timestamp, the instant at which all admitted cost is paid
// off. It lies Part nanoseconds before Fresh, so that it needs no more than
// 53 bits in either field.

// owed is the time from s.Last to that instant, in nanoseconds.
func owed(s *State) int64 {
	return (s.Fresh-s.Last)*1000 - s.Part
}

func setOwed(s *State, nanos int64) {
	micros := ceilDiv(nanos, 1000)
	s.Fresh, s.Part = s.Last+micros, micros*1000-nanos
}

func (p *Params) gcraWait(s *State, need int64) int64 {
	return ceilDiv(max(owed(s)-(p.Capacity-need)*p.Interval, 0), 1000)
}

func (p *Params) gcraAdd(s *State, cost int64) {
	before := owed(s)
	setOwed(s, max(before, min(before+cost*p.Interval, MaxUse*p.Capacity*p.Interval)))
}

func (p *Params) gcraRefund(s *State, amount int64) {
	setOwed(s, max(owed(s)-amount*p.Interval, 0))
}

package algorithm

// The token bucket counts what is missing from a full bucket: Used whole
// tokens and Part/Period of another. Counting use rather than what is left
// lets it carry over when the limit changes.

func (p *Params) bucketAdvance(s *State, now int64) {
	s.Part = min(s.Part, p.Period-1)
	if s.Used >= MaxUse*p.Capacity {
		s.Used, s.Part = MaxUse*p.Capacity, 0
	}
	elapsed := now - s.Last
	if exceeds(elapsed, p.N, s.Used+1, p.Period) {
		s.Used, s.Part, s.Fresh = 0, 0, now
		return
	}
	whole, part := p.byPeriod.mulDiv(elapsed, p.N, 0)
	s.Used, s.Part = s.Used-whole, s.Part-part
	if s.Part < 0 {
		s.Used, s.Part = s.Used-1, s.Part+p.Period
	}
	if s.Used < 0 {
		s.Used, s.Part, s.Fresh = 0, 0, now
	}
}

func (p *Params) bucketWait(s *State, need int64) int64 {
	short := s.Used + need - p.Capacity
	if short < 0 {
		return 0
	}
	wait, _ := p.byN.mulDiv(short, p.Period, s.Part+p.N-1)
	return wait
}

func (p *Params) bucketAdd(s *State, cost int64) {
	s.Used += cost
	if s.Used >= MaxUse*p.Capacity {
		s.Used, s.Part = MaxUse*p.Capacity, 0
	}
	s.Fresh = s.Last + p.bucketWait(s, p.Capacity)
}

func (p *Params) bucketRefund(s *State, amount int64) {
	s.Used -= amount
	if s.Used < 0 {
		s.Used, s.Part = 0, 0
	}
	p.bucketAdd(s, 0)
}

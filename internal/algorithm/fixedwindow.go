package algorithm

// The fixed window counts Used in the window that ends Part after Last; Part
// is 0 until a window is opened. Each new window pays off N of any debt.

func (p *Params) windowAdvance(s *State, now int64) {
	s.Used = min(s.Used, MaxUse*p.N)
	end := s.Last + s.Part
	for end <= now && s.Used > 0 {
		s.Used, end = max(s.Used-p.N, 0), p.WindowEnd(end)
	}
	s.Part = end - now
	if s.Used == 0 {
		s.Part, s.Fresh = 0, now
	}
}

func (p *Params) windowWait(s *State, need int64) int64 {
	short := s.Used + need - p.N
	if short <= 0 {
		return 0
	}
	end := s.Last + s.Part
	for ; short > p.N; short -= p.N {
		end = p.WindowEnd(end)
	}
	return end - s.Last
}

func (p *Params) windowAdd(s *State, cost int64) (end int64) {
	if s.Part == 0 {
		s.Part = p.WindowEnd(s.Last) - s.Last
	}
	s.Used = min(s.Used+cost, MaxUse*p.N)
	s.Fresh = s.Last + p.windowWait(s, p.N)
	return s.Last + s.Part
}

func (p *Params) windowRefund(s *State, amount, end int64) {
	if end == s.Last+s.Part {
		s.Used = max(s.Used-amount, 0)
		p.windowAdd(s, 0)
	}
}

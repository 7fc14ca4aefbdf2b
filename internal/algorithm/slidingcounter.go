package algorithm

// The sliding counter has Used in the epoch-aligned window that holds Last,
// and Part in the one before. Debt stays in Used, and N of it moves on with
// each new window.

func (p *Params) counterRoll(current int64) (nextCurrent, nextPrevious int64) {
	previous := min(current, p.N)
	return current - previous, previous
}

func (p *Params) counterAdvance(s *State, now int64) {
	s.Used = min(s.Used, MaxUse*p.N)
	for end := p.WindowEnd(s.Last); end <= now && s.Used+s.Part > 0; end += p.Period {
		s.Used, s.Part = p.counterRoll(s.Used)
	}
}

func (p *Params) counterEstimate(s *State) int64 {
	weighted, _ := p.byPeriod.mulDiv(s.Part, p.WindowEnd(s.Last)-s.Last, 0)
	return s.Used + weighted
}

func (p *Params) counterWait(s *State, need int64) int64 {
	current, previous, end := s.Used, s.Part, p.WindowEnd(s.Last)
	for current+need > p.N {
		current, previous = p.counterRoll(current)
		end += p.Period
	}
	// left is the most of the window that may lie ahead while the weighted
	// previous count, rounded down, is at most room.
	room, left := p.N-need-current, p.Period
	if previous > room {
		left, _ = mulDiv(room, p.Period, p.Period-1, previous)
	}
	return max(end-left-s.Last, 0)
}

func (p *Params) counterAdd(s *State, cost int64) (end int64) {
	s.Used = min(s.Used+cost, MaxUse*p.N)
	s.Fresh = s.Last + p.counterWait(s, p.N)
	return p.WindowEnd(s.Last)
}

func (p *Params) counterRefund(s *State, amount, end int64) {
	switch p.WindowEnd(s.Last) {
	case end:
		s.Used = max(s.Used-amount, 0)
	case end + p.Period:
		s.Part = max(s.Part-amount, 0)
	}
	p.counterAdd(s, 0)
}

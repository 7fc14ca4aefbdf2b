package algorithm

// The sliding counter:
//
//	estimate = current + floor(previous * (windowEnd - now) / Period)
//	a cost fits when estimate + cost <= N
//
// Windows are aligned to the Unix epoch. Debt stays in current, and N of it
// moves on to previous with each new window.

// counts is the cost in the window that holds the state's Last, and in the one
// before it.
type counts struct {
	current  int64
	previous int64
}

func countsOf(s *State) counts {
	return counts{current: s.Used, previous: s.Part}
}

func (s *State) setCounts(c counts) {
	s.Used = c.current
	s.Part = c.previous
}

// nextWindow is c one window later.
func (p *Params) nextWindow(c counts) counts {
	moved := min(c.current, p.N)
	return counts{current: c.current - moved, previous: moved}
}

func (p *Params) counterAdvance(s *State, now int64) {
	c := countsOf(s)
	c.current = min(c.current, p.maxUsed())
	end := p.WindowEnd(s.Last)
	for end <= now && c != (counts{}) {
		c = p.nextWindow(c)
		end += p.Period
	}
	s.setCounts(c)
}

// counterSetBack moves both counts to the window that holds the new s.Last.
func (p *Params) counterSetBack(s *State) {
	c := countsOf(s)
	p.counterStore(s, counts{current: c.current + c.previous})
}

func (p *Params) counterEstimate(c counts, now int64) int64 {
	overlap := p.WindowEnd(now) - now
	weighted, _ := p.byPeriod.mulDiv(c.previous, overlap, 0)
	return c.current + weighted
}

func (p *Params) counterWait(c counts, now, need int64) int64 {
	end := p.WindowEnd(now)
	for c.current+need > p.N {
		c = p.nextWindow(c)
		end += p.Period
	}
	// Find the longest overlap at which the weighted previous count, rounded
	// down, is at most room.
	room := p.N - need - c.current
	overlap := p.Period
	if c.previous > room {
		overlap, _ = mulDiv(room, p.Period, p.Period-1, c.previous)
	}
	return max(end-overlap-now, 0)
}

// counterAdd returns the end of the window as the ticket.
func (p *Params) counterAdd(s *State, cost int64) (ticket int64) {
	c := countsOf(s)
	c.current += cost
	p.counterStore(s, c)
	return p.WindowEnd(s.Last)
}

// counterRefund gives back to the window that was charged, while that counts.
func (p *Params) counterRefund(s *State, amount, ticket int64) {
	c := countsOf(s)
	switch p.WindowEnd(s.Last) {
	case ticket:
		c.current = max(c.current-amount, 0)
	case ticket + p.Period:
		c.previous = max(c.previous-amount, 0)
	}
	p.counterStore(s, c)
}

func (p *Params) counterStore(s *State, c counts) {
	c.current = min(c.current, p.maxUsed())
	s.setCounts(c)
	s.Fresh = s.Last + p.counterWait(c, s.Last, p.N)
}

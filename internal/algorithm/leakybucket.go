package algorithm

// The leaky bucket has the state of GCRA, read as the next free turn. A request
// books that turn whatever its cost, and moves it on by its cost.

// Delay is the time from s.Last until the next free turn.
func (p *Params) Delay(s *State) int64 {
	if p.Kind != LeakyBucket {
		return 0
	}
	return s.Fresh - s.Last
}

// Tolerance is the longest wait for a turn, in nanoseconds.
func (p *Params) Tolerance(maxWait int64) int64 {
	queue := p.Queue * p.Interval
	if maxWait > queue/1000 {
		return queue
	}
	return maxWait * 1000
}

func (p *Params) leakyWait(s *State, maxWait int64) int64 {
	return ceilDiv(max(owed(s)-p.Tolerance(maxWait), 0), 1000)
}

// leakyRefund gives back the last booked turn only: a hole in the middle of
// the queue cannot be filled without letting two requests share a turn.
func (p *Params) leakyRefund(s *State, amount, ticket int64) {
	if ticket == s.Fresh {
		p.gcraRefund(s, amount)
	}
}

func (p *Params) leakyRemaining(s *State, maxWait int64) int64 {
	room := p.Tolerance(maxWait) - owed(s)
	if room < 0 {
		return 0
	}
	return min(room/p.Interval+1, p.Capacity)
}

func (p *Params) leakyNext(s *State, maxWait int64) int64 {
	room := p.Tolerance(maxWait) - owed(s)
	if room < 0 {
		return ceilDiv(-room, 1000)
	}
	return min(ceilDiv(p.Interval-room%p.Interval, 1000), s.Fresh-s.Last)
}

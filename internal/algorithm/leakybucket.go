package algorithm

// The leaky bucket, as a queue:
//
//	delay = max(nextTurn - now, 0)
//	a request fits, whatever its cost, when delay <= min(Queue*Interval, maxWait)
//	and moves nextTurn to now + delay + cost*Interval
//
// It has the state of GCRA: nextTurn is paidOff, and the delay is the backlog.

// Delay is the time from s.Last until the next free turn.
func (p *Params) Delay(s *State) int64 {
	if p.Kind != LeakyBucket {
		return 0
	}
	return s.Fresh - s.Last
}

// Tolerance is the longest wait for a turn, in nanoseconds.
func (p *Params) Tolerance(maxWait int64) int64 {
	fullQueue := p.Queue * p.Interval
	if maxWait > fullQueue/nanosPerMicro {
		return fullQueue
	}
	return maxWait * nanosPerMicro
}

func (p *Params) leakyWait(s *State, maxWait int64) int64 {
	excess := backlogOf(s) - p.Tolerance(maxWait)
	return ceilMicros(max(excess, 0))
}

// leakyRefund gives back the last booked turn only: a hole in the middle of
// the queue cannot be filled without letting two requests share a turn.
func (p *Params) leakyRefund(s *State, amount, ticket int64) {
	if ticket == s.Fresh {
		p.gcraRefund(s, amount, ticket)
	}
}

func (p *Params) leakyRemaining(s *State, maxWait int64) int64 {
	room := p.Tolerance(maxWait) - backlogOf(s)
	if room < 0 {
		return 0
	}
	return min(room/p.Interval+1, p.Capacity)
}

func (p *Params) leakyNext(s *State, maxWait int64) int64 {
	room := p.Tolerance(maxWait) - backlogOf(s)
	if room < 0 {
		return ceilMicros(-room)
	}
	untilAnotherTurn := ceilMicros(p.Interval - room%p.Interval)
	return min(untilAnotherTurn, s.Fresh-s.Last)
}

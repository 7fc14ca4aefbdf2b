package algorithm

// GCRA, the generic cell rate algorithm:
//
//	backlog = max(paidOff - now, 0)
//	a cost fits when backlog + cost*Interval <= Capacity*Interval
//	and moves paidOff to now + backlog + cost*Interval
//	a refund is at most what remains of the backlog that stood just after its charge
//
// paidOff is the instant at which all admitted cost is paid off. It is kept as
// Part nanoseconds before Fresh, so that neither field needs over 53 bits.

const nanosPerMicro = 1000

// backlogAt is the time from now until paidOff, in nanoseconds.
func backlogAt(s *State, now int64) int64 {
	return max((s.Fresh-now)*nanosPerMicro-s.Part, 0)
}

func backlogOf(s *State) int64 {
	return backlogAt(s, s.Last)
}

func (s *State) setBacklog(backlog int64) {
	micros := ceilMicros(backlog)
	s.Fresh = s.Last + micros
	s.Part = micros*nanosPerMicro - backlog
}

func ceilMicros(nanos int64) int64 {
	return ceilDiv(nanos, nanosPerMicro)
}

func (p *Params) gcraWait(backlog, need int64) int64 {
	allowed := (p.Capacity - need) * p.Interval
	return ceilMicros(max(backlog-allowed, 0))
}

func (p *Params) gcraInUse(backlog int64) int64 {
	intervals, _ := p.byInterval.div(backlog + p.Interval - 1)
	return intervals
}

// gcraAdd returns paidOff, rounded up, as the ticket.
func (p *Params) gcraAdd(s *State, cost int64) (ticket int64) {
	before := backlogOf(s)
	after := min(before+cost*p.Interval, p.maxUsed()*p.Interval)
	// A backlog that was made under a slower limit can already be above the cap.
	s.setBacklog(max(before, after))
	return s.Fresh
}

// gcraRefund leaves out what time has already returned, as bucketRefund does.
func (p *Params) gcraRefund(s *State, amount, ticket int64) {
	stillOwed := max(ticket-s.Last, 0) * nanosPerMicro
	refund := min(amount*p.Interval, stillOwed)
	s.setBacklog(max(backlogOf(s)-refund, 0))
}

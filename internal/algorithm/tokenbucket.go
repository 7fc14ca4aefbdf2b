package algorithm

// The token bucket:
//
//	debt(now) = max(debt(last) - (now-last) * N/Period, 0)
//	a cost fits when debt + cost <= Capacity
//	a refund is at most what remains of the debt that stood just after its charge
//
// It counts what is missing from a full bucket, and not what is left in it, so
// that usage carries over when the limit changes.

// debt is what a bucket lacks: tokens, and fraction/Period of one more.
type debt struct {
	tokens   int64
	fraction int64
}

func debtOf(s *State) debt {
	return debt{tokens: s.Used, fraction: s.Part}
}

func (s *State) setDebt(d debt) {
	s.Used = d.tokens
	s.Part = d.fraction
}

func (d debt) roundedUp() int64 {
	return d.tokens + min(d.fraction, 1)
}

// capDebt keeps d within what a state may hold.
func (p *Params) capDebt(d debt) debt {
	if d.tokens >= p.maxUsed() {
		return debt{tokens: p.maxUsed()}
	}
	return d
}

// payOff is d less paid, and never below zero.
func (p *Params) payOff(d, paid debt) debt {
	d.tokens -= paid.tokens
	d.fraction -= paid.fraction
	if d.fraction < 0 {
		d.tokens--
		d.fraction += p.Period
	}
	if d.tokens < 0 {
		return debt{}
	}
	return d
}

// refill is what flows into the bucket in a span of time.
func (p *Params) refill(span int64) debt {
	tokens, fraction := p.byPeriod.mulDiv(span, p.N, 0)
	return debt{tokens, fraction}
}

// refillTime is how long it takes to pay off d, rounded up.
func (p *Params) refillTime(d debt) int64 {
	span, _ := p.byN.mulDiv(d.tokens, p.Period, d.fraction+p.N-1)
	return span
}

// debtAt is the debt of s at a time from s.Last on.
func (p *Params) debtAt(s *State, now int64) debt {
	if now >= s.Fresh {
		return debt{}
	}
	// The state may have been written under a longer period or a larger burst.
	d := debtOf(s)
	d.fraction = min(d.fraction, p.Period-1)
	d = p.capDebt(d)
	return p.payOff(d, p.refill(now-s.Last))
}

func (p *Params) bucketAdvance(s *State, now int64) {
	d := p.debtAt(s, now)
	s.setDebt(d)
	if d == (debt{}) {
		s.Fresh = now
	}
}

func (p *Params) bucketWait(d debt, need int64) int64 {
	excess := debt{d.tokens + need - p.Capacity, d.fraction}
	if excess.tokens < 0 {
		return 0
	}
	return p.refillTime(excess)
}

// bucketAdd returns the time at which the debt is paid off as the ticket.
func (p *Params) bucketAdd(s *State, cost int64) (ticket int64) {
	d := debtOf(s)
	d.tokens += cost
	p.bucketStore(s, p.capDebt(d))
	return s.Fresh
}

// bucketRefund leaves out the tokens that time has already returned. Later
// charges may have taken them, and they must not come back twice.
func (p *Params) bucketRefund(s *State, amount, ticket int64) {
	refund := p.refill(max(ticket-s.Last, 0))
	if refund.tokens >= amount {
		refund = debt{tokens: amount}
	}
	p.bucketStore(s, p.payOff(debtOf(s), refund))
}

func (p *Params) bucketStore(s *State, d debt) {
	s.setDebt(d)
	s.Fresh = s.Last + p.refillTime(d)
}

package algorithm

// The concurrency limit has Used slots held. Time frees none of them. Part is
// a generation that the store sets whenever it starts from no slots, so that a
// slot taken before a reset cannot free one taken after it.

func (p *Params) slotWait(s *State, need int64) int64 {
	if s.Used+need > p.N {
		return SlotHint
	}
	return 0
}

func (p *Params) slotAdd(s *State, slots int64) (generation int64) {
	s.Used += slots
	s.Fresh = s.Last
	if s.Used > 0 {
		s.Fresh = Never
	}
	return s.Part
}

func (p *Params) slotRefund(s *State, slots, generation int64) {
	if generation == s.Part {
		p.slotAdd(s, -min(slots, s.Used))
	}
}

package algorithm

// The concurrency limit:
//
//	a request fits when held + need <= N
//
// Time frees no slot. Used is the number held. Part is a generation, which is
// new whenever the state starts from no slots, so that a slot taken before a
// reset cannot free one taken after it.

// StartGeneration gives a concurrency limit that holds no slots a generation.
// It does nothing to any other state.
func (p *Params) StartGeneration(s *State, generation int64) {
	if p.Kind == Concurrent && s.held() == 0 {
		s.Part = generation
	}
}

func (s *State) held() int64       { return s.Used }
func (s *State) generation() int64 { return s.Part }

func (s *State) setHeld(held int64) {
	s.Used = held
	s.Fresh = s.Last
	if held > 0 {
		s.Fresh = Never
	}
}

func (p *Params) slotWait(s *State, need int64) int64 {
	if s.held()+need > p.N {
		return SlotHint
	}
	return 0
}

// slotAdd returns the generation as the ticket.
func (p *Params) slotAdd(s *State, slots int64) (ticket int64) {
	s.setHeld(s.held() + slots)
	return s.generation()
}

func (p *Params) slotRefund(s *State, slots, ticket int64) {
	if ticket == s.generation() {
		s.setHeld(max(s.held()-slots, 0))
	}
}

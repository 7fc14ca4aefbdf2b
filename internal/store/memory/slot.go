package memory

import (
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// slot packs its fields by the bit, which costs a few shifts at each use. In
// return a state takes 32 bytes, and never straddles a cache line.
type slot struct {
	tag tag
	// Used, Part, Last and the span from Last to Fresh, end to end.
	low, middle, high uint64
}

const (
	slotBytes = 32

	usedBits = 44
	partBits = 45
	lastBits = 52
	spanBits = 51

	partBitsInLow    = 64 - usedBits
	partBitsInMiddle = partBits - partBitsInLow
	lastBitsInMiddle = 64 - partBitsInMiddle
	lastBitsInHigh   = lastBits - lastBitsInMiddle

	// neverSpan stands for algorithm.Never. Real spans end at 55 years, below it.
	neverSpan = 1<<spanBits - 1
)

// tag says whose state a slot holds, and what eviction needs to know of it. It
// has 52 bits of id, 10 of fullness and 2 of class, and is 0 in an empty slot.
type tag uint64

const (
	classBits = 2
	classMask = 1<<classBits - 1
	// maxFullness is the fullness of a state that has used its whole capacity.
	maxFullness = 1<<10 - 1
	idMask      = ^uint64(maxFullness<<classBits | classMask)
)

// class says how a state's use changes with time.
type class uint8

const (
	draining class = iota + 1 // it falls steadily until the state is fresh
	constant                  // it stays until the state is fresh
	logged                    // like constant, with the rest of the state in shard.logs
)

// stateID tells the state of one key and limit from the others of its shard.
func stateID(keyHash uint64, l *store.Limit) uint64 {
	return (keyHash ^ l.ID) & idMask
}

func newTag(id uint64, fullness int64, kind algorithm.Kind) tag {
	return tag(id) | tag(fullness)<<classBits | tag(classOf(kind))
}

func classOf(kind algorithm.Kind) class {
	switch kind {
	case algorithm.FixedWindow:
		return constant
	case algorithm.SlidingLog:
		return logged
	default:
		return draining
	}
}

func (t tag) id() uint64   { return uint64(t) & idMask }
func (t tag) class() class { return class(t & classMask) }

// fullness is the share of the capacity that was in use at the last write.
func (t tag) fullness() int { return int(t >> classBits & maxFullness) }

func (s *slot) isEmpty() bool { return s.tag == 0 }

func (s *slot) pack(state *algorithm.State) {
	part := uint64(state.Part)
	last := uint64(state.Last)
	span := uint64(min(state.Fresh-state.Last, neverSpan))
	s.low = uint64(state.Used) | part<<usedBits
	s.middle = part>>partBitsInLow | last<<partBitsInMiddle
	s.high = last>>lastBitsInMiddle | span<<lastBitsInHigh
}

// unpack gives the zero state for an empty slot.
func (s *slot) unpack(state *algorithm.State) {
	state.Used = int64(s.low & (1<<usedBits - 1))
	state.Part = s.part()
	state.Last, state.Fresh = s.times()
}

func (s *slot) part() int64 {
	part := s.low>>usedBits | s.middle<<partBitsInLow
	return int64(part & (1<<partBits - 1))
}

func (s *slot) setPart(part int64) {
	var state algorithm.State
	s.unpack(&state)
	state.Part = part
	s.pack(&state)
}

func (s *slot) times() (last, fresh int64) {
	last = int64((s.middle>>partBitsInMiddle | s.high<<lastBitsInMiddle) & (1<<lastBits - 1))
	span := int64(s.high >> lastBitsInHigh)
	if span == neverSpan {
		return last, algorithm.Never
	}
	return last, last + span
}

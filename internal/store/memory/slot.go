package memory

import (
	"runtime"
	"sync/atomic"

	"github.com/sluice/sluice/internal/algorithm"
)

// slot is one state with a spin lock, so nothing that blocks may be done while
// it is locked. In return the lock is one bit, in the cache line that a decision
// has to write anyway, and decisions on different keys share no written memory.
//
// Its tag may be read at any time. Everything else needs the lock.
type slot struct {
	tag atomic.Uint64
	packed
}

const slotBytes = 32

func (s *slot) peek() tag { return tag(s.tag.Load()) }

// tryLock locks the slot if its tag is still seen, and that is an unlocked state.
func (s *slot) tryLock(seen tag) bool {
	if seen == empty || seen.has(locked) {
		return false
	}
	return s.tag.CompareAndSwap(uint64(seen), uint64(seen|locked))
}

// lock waits for a slot that is not empty, and returns the tag that it had. The
// caller holds the shard's mutex, so only one goroutine spins on a slot.
func (s *slot) lock() tag {
	const spinsBeforeYielding = 100
	for spins := 0; ; spins++ {
		t := s.peek()
		if s.tryLock(t) {
			return t
		}
		if spins > spinsBeforeYielding {
			runtime.Gosched()
		}
	}
}

// unlock gives the slot the tag t.
func (s *slot) unlock(t tag) { s.tag.Store(uint64(t)) }

// packed costs a few shifts at each use. In return a slot takes 32 bytes, and
// never straddles a cache line. It has a state's Used, Part, Last and the span
// from Last to Fresh, end to end.
type packed struct {
	low, middle, high uint64
}

const (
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

func (p *packed) pack(state *algorithm.State) {
	part := uint64(state.Part)
	last := uint64(state.Last)
	span := uint64(min(state.Fresh-state.Last, neverSpan))
	p.low = uint64(state.Used) | part<<usedBits
	p.middle = part>>partBitsInLow | last<<partBitsInMiddle
	p.high = last>>lastBitsInMiddle | span<<lastBitsInHigh
}

func (p *packed) unpack(state *algorithm.State) {
	state.Used = int64(p.low & (1<<usedBits - 1))
	state.Part = p.part()
	state.Last, state.Fresh = p.times()
}

func (p *packed) part() int64 {
	part := p.low>>usedBits | p.middle<<partBitsInLow
	return int64(part & (1<<partBits - 1))
}

func (p *packed) setPart(part int64) {
	var state algorithm.State
	p.unpack(&state)
	state.Part = part
	p.pack(&state)
}

func (p *packed) times() (last, fresh int64) {
	last = int64((p.middle>>partBitsInMiddle | p.high<<lastBitsInMiddle) & (1<<lastBits - 1))
	span := int64(p.high >> lastBitsInHigh)
	if span == neverSpan {
		return last, algorithm.Never
	}
	return last, last + span
}

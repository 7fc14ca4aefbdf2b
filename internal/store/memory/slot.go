package memory

import (
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// slot is one state in 32 bytes, so that it never straddles a cache line.
type slot struct {
	// tag is 52 bits of hash, 10 of the share of capacity in use when it was
	// written, and 2 of class. It is 0 in an empty slot.
	tag uint64
	// Used (44 bits), Part (45), Last (52) and Fresh minus Last (51), end to end.
	a, b, c uint64
}

const (
	slotBytes = 32

	usedBits, partBits, lastBits, spanBits = 44, 45, 52, 51
	// heldSpan stands for algorithm.Never. Real spans end at 55 years, below it.
	heldSpan = 1<<spanBits - 1

	classBits = 2
	maxShare  = 1<<10 - 1
	hashMask  = ^uint64(maxShare<<classBits | classMask)
	classMask = 1<<classBits - 1
)

// The classes of slot.
const (
	draining = iota + 1 // its use falls steadily until it is fresh
	standing            // its use stays until it is fresh
	logged              // like standing, with the rest of the state in shard.logs
)

// tagOf is the hash part of a tag. The shard is chosen by the key alone, so
// that the stacked limits of one key need one lock.
func tagOf(keyHash uint64, l *store.Limit) uint64 {
	return (keyHash ^ l.ID) & hashMask
}

// marks is the share and class part of a tag.
func marks(l *store.Limit, inUse int64) uint64 {
	class := uint64(draining)
	switch l.Kind {
	case algorithm.FixedWindow:
		class = standing
	case algorithm.SlidingLog:
		class = logged
	}
	return uint64(l.Fullness(inUse, maxShare))<<classBits | class
}

func (s *slot) pack(state *algorithm.State) {
	part, last := uint64(state.Part), uint64(state.Last)
	span := uint64(min(state.Fresh-state.Last, heldSpan))
	s.a = uint64(state.Used) | part<<usedBits
	s.b = part>>(64-usedBits) | last<<(usedBits+partBits-64)
	s.c = last>>(128-usedBits-partBits) | span<<(64-spanBits)
}

// unpack gives the zero state for an empty slot.
func (s *slot) unpack(state *algorithm.State) {
	state.Used = int64(s.a & (1<<usedBits - 1))
	state.Part = s.part()
	state.Last, state.Fresh = s.times()
}

func (s *slot) part() int64 {
	return int64((s.a>>usedBits | s.b<<(64-usedBits)) & (1<<partBits - 1))
}

func (s *slot) times() (last, fresh int64) {
	last = int64((s.b>>(usedBits+partBits-64) | s.c<<(128-usedBits-partBits)) & (1<<lastBits - 1))
	span := int64(s.c >> (64 - spanBits))
	if span == heldSpan {
		return last, algorithm.Never
	}
	return last, last + span
}

// shareAt is the share of capacity in use at now, from 0 to maxShare. For a
// slot that is held, and so never evicted, it is maxShare+1.
func (s *slot) shareAt(now int64) int {
	share := int(s.tag >> classBits & maxShare)
	last, fresh := s.times()
	switch {
	case fresh == algorithm.Never:
		return maxShare + 1
	case s.tag&classMask == draining && now > last && fresh > now:
		return int(float64(share) * float64(fresh-now) / float64(fresh-last))
	}
	return share
}

package memory

import (
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// tag says whose state a slot holds, and what is known of it without its limit.
// From the highest bit down it has 52 bits of id, 8 of fullness, the flags
// locked and unsaved, and 2 bits of class.
type tag uint64

const (
	empty tag = 0

	classMask tag = 1<<2 - 1
	// unsaved marks a state that has changed since AppendUnsaved gave it out.
	unsaved tag = 1 << 2
	locked  tag = 1 << 3

	fullnessShift = 4
	// maxFullness is the fullness of a state that has used its whole capacity.
	maxFullness = 1<<8 - 1

	idMask = ^uint64(1<<12 - 1)
)

// Class says how a state's use changes with time.
type Class uint8

// The classes. The numbers are part of the file format.
const (
	Draining Class = iota + 1 // its use falls steadily until it is fresh
	Constant                  // its use stays until it is fresh
	Logged                    // like Constant, and it has a Log
)

// stateID tells the state of one key and limit from the others of its shard.
func stateID(keyHash uint64, l *store.Limit) uint64 {
	return (keyHash ^ l.ID) & idMask
}

func newTag(id uint64, fullness int64, class Class) tag {
	return tag(id) | tag(fullness)<<fullnessShift | tag(class)
}

func classOf(kind algorithm.Kind) Class {
	switch kind {
	case algorithm.FixedWindow:
		return Constant
	case algorithm.SlidingLog:
		return Logged
	default:
		return Draining
	}
}

func (t tag) id() uint64        { return uint64(t) & idMask }
func (t tag) class() Class      { return Class(t & classMask) }
func (t tag) has(flag tag) bool { return t&flag != 0 }

// fullness is the share of the capacity that was in use at the last write.
func (t tag) fullness() int { return int(t >> fullnessShift & maxFullness) }

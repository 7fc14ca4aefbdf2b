package memory

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// shard is a 64th of the store, so that growing or sweeping a table holds up
// only that many of the keys.
//
// Changing a state in place needs only the lock of its slot. Adding, moving and
// removing states, and holding more than one slot, need the mutex as well.
type shard struct {
	table atomic.Pointer[table] // never nil
	// firstFresh is when the next sweep can find something to drop.
	firstFresh atomic.Int64
	hasUnsaved atomic.Bool

	mu       sync.Mutex
	size     int // of the table, as counted in Store.bytes
	count    int
	maxCount int // count stays at or below it, and it below size
	logs     []log
}

// shardRef names a shard among those of several stores.
type shardRef struct {
	store *Store
	shard *shard
	index uint64
}

// place is where a state lives, or would.
type place struct {
	shardRef
	id uint64
	// repeated says that an earlier entry of the call has the same id, by a
	// collision of hashes. Only that one is stored: a slot cannot be locked twice.
	repeated bool

	// slot is set while the state's slot is locked, and tag is what it had then.
	slot *slot
	tag  tag
}

func (s *Store) placeOf(keyHash uint64, l *store.Limit) place {
	return place{shardRef: s.shardOf(keyHash), id: stateID(keyHash, l)}
}

// lockSlotLocked locks the state's slot, if it has one.
func (p *place) lockSlotLocked() {
	tb := p.shard.table.Load()
	i, t := tb.find(p.id)
	if t != empty {
		p.slot = &tb.slots[i]
		p.tag = p.slot.lock()
	}
}

// addSlotLocked gives a state that has no slot a locked one, with the zero state.
// The shard must have room.
func (p *place) addSlotLocked(scopeID uint32) {
	tb := p.shard.table.Load()
	i, _ := tb.find(p.id)
	tb.rules[i] = p.store.rules.number(scopeID)
	p.slot = &tb.slots[i]
	p.slot.packed = packed{}
	p.slot.tag.Store(p.id | uint64(locked))
	p.shard.count++
}

// unlockSlot leaves the state as it was.
func (p *place) unlockSlot() {
	if p.slot != nil {
		p.slot.unlock(p.tag)
	}
}

// loadLocked follows lockSlotLocked. It leaves state alone if none is stored.
func (p *place) loadLocked(state *algorithm.State) {
	if p.slot != nil {
		p.shard.readLocked(p.slot, p.tag, state)
	}
}

// saveLocked follows lockSlotLocked. It stores a state of l, and unlocks the slot.
func (p *place) saveLocked(l *store.Limit, state *algorithm.State) {
	if p.slot == nil && state.Fresh <= state.Last {
		return
	}
	fullness := l.Fullness(l.InUse(state), maxFullness)
	t := newTag(p.id, fullness, classOf(l.Kind)) | p.store.unsavedFlag(l)
	p.writeLocked(t, l.ScopeID, state)
}

// writeLocked is saveLocked for a state whose tag is known.
func (p *place) writeLocked(t tag, scopeID uint32, state *algorithm.State) {
	if p.slot == nil {
		p.addSlotLocked(scopeID)
	}
	if t.class() == Logged {
		head := *state
		head.Part = p.saveLogLocked(state)
		p.slot.pack(&head)
	} else {
		p.slot.pack(state)
	}
	p.slot.unlock(t)
	p.shard.noteFresh(state.Fresh)
	p.shard.noteUnsaved(t)
}

// readLocked gives the whole state of a locked slot. It shares the array of its Log.
func (sh *shard) readLocked(at *slot, t tag, state *algorithm.State) {
	at.unpack(state)
	if t.class() == Logged {
		l := &sh.logs[at.part()]
		state.Part = l.baseSum
		state.Log = l.entries
	}
}

// noteFresh tells the next sweep of a state that is fresh at the given time.
func (sh *shard) noteFresh(fresh int64) {
	for {
		first := sh.firstFresh.Load()
		if first <= fresh || sh.firstFresh.CompareAndSwap(first, fresh) {
			return
		}
	}
}

// noteUnsaved follows the write of t. It reads before it writes, so that the
// shard's cache line stays shared among processors.
func (sh *shard) noteUnsaved(t tag) {
	if t.has(unsaved) && !sh.hasUnsaved.Load() {
		sh.hasUnsaved.Store(true)
	}
}

// stored is a state as a walk over a shard meets it. Its slot is locked.
type stored struct {
	*slot
	tag  tag
	rule ruleNumber
}

// eachStateLocked calls visit for every state, and removes those for which it
// returns false. A state that is kept may be visited twice.
func (s *Store) eachStateLocked(sh *shard, visit func(stored) (keep bool)) {
	tb := sh.table.Load()
	firstFresh := int64(algorithm.Never)
	for i := range tb.slots {
		at := &tb.slots[i]
		// A removal may move another state into this slot.
		for at.peek() != empty {
			t := at.lock()
			if visit(stored{slot: at, tag: t, rule: tb.rules[i]}) {
				_, fresh := at.times()
				firstFresh = min(firstFresh, fresh)
				at.unlock(t)
				break
			}
			if t.class() == Logged {
				s.dropLogLocked(sh, at)
			}
			tb.remove(i)
			sh.count--
		}
	}
	sh.firstFresh.Store(firstFresh)
}

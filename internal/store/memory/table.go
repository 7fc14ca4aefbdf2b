package memory

import "math/bits"

// table is an open-addressed hash table with linear probing. It leaves part of
// its slots empty, so that most searches touch one cache line. Its size is
// fixed: a shard that needs another size makes a new table.
type table struct {
	slots []slot
	// rules has the rule of each slot. It lies apart from them since a decision
	// never reads it.
	rules []ruleNumber
}

// tableBytesPerSlot is a slot and its rule.
const tableBytesPerSlot = slotBytes + 2

// newTable makes at least one slot, so that every search ends at an empty one.
func newTable(size int) *table {
	size = max(size, 1)
	return &table{slots: make([]slot, size), rules: make([]ruleNumber, size)}
}

// home is the index at which the search for id starts.
func (tb *table) home(id uint64) int {
	i, _ := bits.Mul64(id, uint64(len(tb.slots)))
	return int(i)
}

// find returns the index and tag of id's slot, or the index of the empty one
// where it belongs. Without the shard's mutex it may miss a state that is being moved.
func (tb *table) find(id uint64) (int, tag) {
	return tb.findFrom(tb.home(id), id)
}

func (tb *table) findFrom(home int, id uint64) (int, tag) {
	for i := home; ; i++ {
		if i == len(tb.slots) {
			i = 0
		}
		t := tb.slots[i].peek()
		if t.id() == id || t == empty {
			return i, t
		}
	}
}

// remove empties slot gap, and moves later slots back so that no search stops
// short of them. The caller holds the shard's mutex and the lock of that slot.
func (tb *table) remove(gap int) {
	size := len(tb.slots)
	distance := func(from, to int) int { return (to - from + size) % size }
	for i := (gap + 1) % size; tb.slots[i].peek() != empty; i = (i + 1) % size {
		home := tb.home(tb.slots[i].peek().id())
		searchCrossesGap := distance(home, i) >= distance(gap, i)
		if searchCrossesGap {
			tb.move(gap, tb, i)
			gap = i
		}
	}
	tb.slots[gap].unlock(empty)
}

// move puts the state of a slot of source at index to, which is empty or locked.
// It leaves the old slot locked, so that nobody can use the stale copy.
func (tb *table) move(to int, source *table, from int) {
	t := source.slots[from].lock()
	tb.slots[to].packed = source.slots[from].packed
	tb.rules[to] = source.rules[from]
	tb.slots[to].unlock(t)
}

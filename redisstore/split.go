package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// A grouping says whether one run of the script can decide two entries.
type grouping func(a, b *store.Entry) bool

// sameSlot holds for entries of one client, whose keys share a hash tag.
func sameSlot(a, b *store.Entry) bool { return a.Key == b.Key }

func spansSlots(entries []store.Entry) bool {
	for i := 1; i < len(entries); i++ {
		if !sameSlot(&entries[0], &entries[i]) {
			return true
		}
	}
	return false
}

// A part is some of a call's entries, sent as a request of their own.
type part struct {
	indexes []int         // of the entries in the call
	entries []store.Entry // copies of them
	req     *request
	err     error
}

// decideInParts makes a call that a Cluster cannot make in one step. Charges are
// taken separately and given back unless all fit, so for a moment others may be
// refused too much, and nobody is admitted too much. It does not stop for a
// caller who leaves, since that would strand the parts already taken.
func (r *remote) decideInParts(c call, entries []store.Entry, together grouping) error {
	if c.op != store.Take {
		parts := r.sendParts(c, entries, allIndexes(entries), together)
		return failureOf(c.op, entries, parts)
	}
	groups := indexesByGroup(entries)
	parts, admitted := r.takeGroup(c, entries, groups[0], together)
	if err := failureOf(c.op, entries, parts); err != nil {
		return err
	}
	if !admitted {
		c.op = store.Peek
	}
	for _, shadow := range groups[1:] {
		c.began = time.Now()
		r.takeGroup(c, entries, shadow, together) // its failure must not undo the decision
	}
	return nil
}

// indexesByGroup lists the enforced entries, and then those of each shadow group.
func indexesByGroup(entries []store.Entry) [][]int {
	groups := [][]int{nil}
	numbers := []int{0}
	for i := range entries {
		g := slices.Index(numbers, entries[i].Group)
		if g < 0 {
			g = len(groups)
			groups = append(groups, nil)
			numbers = append(numbers, entries[i].Group)
		}
		groups[g] = append(groups[g], i)
	}
	return groups
}

func allIndexes(entries []store.Entry) []int {
	indexes := make([]int, len(entries))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// takeGroup charges all of the indexed entries, or gives back those that it charged.
func (r *remote) takeGroup(c call, entries []store.Entry, indexes []int, together grouping) (parts []part, admitted bool) {
	parts = r.sendParts(c, entries, indexes, together)
	failed := slices.ContainsFunc(parts, func(p part) bool { return p.err != nil })
	refused := slices.ContainsFunc(indexes, func(i int) bool { return entries[i].Outcome != store.Allowed })
	if failed || refused {
		r.giveBack(c, entries, indexes)
		return parts, false
	}
	return parts, true
}

// sendParts divides the indexed entries, sends all the parts at once, and waits
// for them. The entries of a part that fails are left with no result.
func (r *remote) sendParts(c call, entries []store.Entry, indexes []int, together grouping) []part {
	parts := divide(entries, indexes, together)
	for i := range parts {
		parts[i].req, parts[i].err = r.submit(c, parts[i].entries)
	}
	finished := make([]part, 0, len(parts))
	for _, p := range parts {
		keys := 0
		if p.err == nil {
			keys = p.req.KeyCount()
			p.req.await(context.Background())
			p.err = r.finish(c, p.req, p.entries)
		}
		if keys > 1 && isSlotSplit(p.err) {
			again := c
			again.began = time.Now()
			finished = append(finished, r.sendParts(again, entries, p.indexes, redisscript.SameKey)...)
			continue
		}
		for j, i := range p.indexes {
			entries[i].Result = store.Result{}
			if p.err == nil {
				entries[i].Result = p.entries[j].Result
				entries[i].At = p.entries[j].At
			}
		}
		finished = append(finished, p)
	}
	return finished
}

func divide(entries []store.Entry, indexes []int, together grouping) []part {
	parts := make([]part, 0, min(len(indexes), 4))
	for _, i := range indexes {
		e := entries[i]
		e.Group = 0 // a part never mixes the groups of a Take
		p := slices.IndexFunc(parts, func(p part) bool { return together(&p.entries[0], &e) })
		if p < 0 {
			p = len(parts)
			parts = append(parts, part{})
		}
		parts[p].indexes = append(parts[p].indexes, i)
		parts[p].entries = append(parts[p].entries, e)
	}
	return parts
}

// failureOf is the error of a call that was sent in parts, or nil if none failed.
func failureOf(op store.Op, entries []store.Entry, parts []part) error {
	var cause error
	leftNoTrace := true
	for _, p := range parts {
		cause = cmp.Or(cause, p.err)
		leftNoTrace = leftNoTrace && p.leftNoTrace(op, entries)
	}
	if cause == nil || leftNoTrace {
		return cause
	}
	return pendingOf(cause, entries, parts)
}

// leftNoTrace reports whether the part is known to have changed nothing, or to
// have been given back.
func (p *part) leftNoTrace(op store.Op, entries []store.Entry) bool {
	switch {
	case p.err != nil:
		return errors.Is(p.err, store.ErrNotRun)
	case op == store.Take:
		return !slices.ContainsFunc(p.indexes, func(i int) bool { return entries[i].Charged })
	}
	return op == store.Peek
}

// pendingOf returns an error that is resolved once the fate of every part is known.
func pendingOf(cause error, entries []store.Entry, parts []part) *store.Pending {
	pending := store.NewPending(cause)
	entries = slices.Clone(entries)
	fates := slices.Repeat([]store.Fate{store.NotRun}, len(entries)) // shadow groups are in no part
	var unknown atomic.Int64
	unknown.Store(int64(len(parts)))
	partIsKnown := func() {
		if unknown.Add(-1) == 0 {
			pending.Resolve(entries, fates)
		}
	}
	for _, p := range parts {
		late, isLate := errors.AsType[*store.Pending](p.err)
		if !isLate {
			for _, i := range p.indexes {
				fates[i] = store.FateOf(p.err)
			}
			partIsKnown()
			continue
		}
		late.Then(func(answered []store.Entry, lateFates []store.Fate) {
			for j, i := range p.indexes {
				entries[i].Result = answered[j].Result
				entries[i].At = answered[j].At
				fates[i] = lateFates[j]
			}
			partIsKnown()
		})
	}
	return pending
}

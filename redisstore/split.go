package redisstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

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

// decideInParts makes a call that a Cluster cannot make in one step. Charges are
// taken separately and given back unless all fit, so for a moment others may be
// refused too much, and nobody is admitted too much. It does not stop for a
// caller who leaves, since that would strand the parts already taken.
func (r *remote) decideInParts(c call, entries []store.Entry, joined grouping) error {
	if c.op != store.Take {
		return r.sendParts(c, entries, joined)
	}
	groups := []int{0}
	for i := range entries {
		if !slices.Contains(groups, entries[i].Group) {
			groups = append(groups, entries[i].Group)
		}
	}
	for _, group := range groups {
		err := onSubset(entries, func(e *store.Entry) bool { return e.Group == group }, func(part []store.Entry) error {
			for i := range part {
				part[i].Group = 0 // each group is a call of its own
			}
			err := r.takeAll(c, part, joined)
			if group == 0 && slices.ContainsFunc(part, refused) {
				c.op = store.Peek
			}
			return err
		})
		// A shadow rule that fails must not undo a decision.
		if err != nil && group == 0 {
			return err
		}
	}
	return nil
}

// onSubset runs work on a copy of the chosen entries, and copies the results back.
func onSubset(entries []store.Entry, chosen func(*store.Entry) bool, work func([]store.Entry) error) error {
	var part []store.Entry
	var origins []int
	for i := range entries {
		if chosen(&entries[i]) {
			part = append(part, entries[i])
			origins = append(origins, i)
		}
	}
	err := work(part)
	for i, origin := range origins {
		entries[origin].Result, entries[origin].At = part[i].Result, part[i].At
	}
	return err
}

func refused(e store.Entry) bool { return e.Outcome != store.Allowed }

// takeAll charges all of the entries, or gives back those that it charged.
func (r *remote) takeAll(c call, entries []store.Entry, joined grouping) error {
	err := r.sendParts(c, entries, joined)
	if err != nil || slices.ContainsFunc(entries, refused) {
		r.giveBack(c, entries)
	}
	return err
}

// giveBack refunds the entries that were charged. If that fails they stay charged.
func (r *remote) giveBack(c call, entries []store.Entry) {
	c.op, c.began = store.Adjust, time.Now()
	_ = onSubset(entries, func(e *store.Entry) bool { return e.Charged }, func(taken []store.Entry) error {
		before := slices.Clone(taken)
		for i := range taken {
			taken[i].Cost = -taken[i].Cost
		}
		err := r.sendParts(c, taken, sameSlot)
		for i := range taken {
			if err != nil {
				taken[i].Result = before[i].Result
			}
			taken[i].Charged, taken[i].Delay = false, before[i].Delay
		}
		return err
	})
}

// sendParts sends every set of joined entries as a request of its own, all at
// once. The entries of a request that fails are left with no result.
func (r *remote) sendParts(c call, entries []store.Entry, joined grouping) error {
	type part struct {
		origins []int
		entries []store.Entry
		req     *request
		err     error
	}
	var parts []part
	for i := range entries {
		entries[i].Result = store.Result{}
		p := slices.IndexFunc(parts, func(p part) bool { return joined(&p.entries[0], &entries[i]) })
		if p < 0 {
			p = len(parts)
			parts = append(parts, part{})
		}
		parts[p].origins = append(parts[p].origins, i)
		parts[p].entries = append(parts[p].entries, entries[i])
	}
	for i := range parts {
		parts[i].req, parts[i].err = r.submit(c, parts[i].entries, false)
	}
	var failure error
	for _, p := range parts {
		if p.err == nil {
			p.req.await(context.Background())
			keys := p.req.KeyCount()
			p.err = r.finish(p.req, p.entries)
			if keys > 1 && redis.IsTryAgainError(p.err) {
				p.err = r.sendParts(c, p.entries, redisscript.SameKey)
			}
		}
		for i, origin := range p.origins {
			entries[origin] = p.entries[i]
		}
		failure = cmp.Or(failure, p.err)
	}
	return failure
}

package redisstore

import (
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// A request that has been sent cannot be taken back. When its caller stops
// waiting, the store waits on, and puts right what the request did.

// expectLateAnswer returns the error for a request that was sent and has timed
// out. The error is resolved when the answer comes, or the connection ends.
func (r *remote) expectLateAnswer(c call, req *request, entries []store.Entry) error {
	pending := store.NewPending(errTimeout)
	entries = slices.Clone(entries)
	started := r.spawn(func() {
		<-req.done
		err := r.readAnswer(req, entries)
		if err == nil {
			r.useLateAnswer(c, entries)
		}
		pending.Resolve(entries, slices.Repeat([]store.Fate{store.FateOf(err)}, len(entries)))
	})
	if !started {
		return errTimeout
	}
	return pending
}

func (r *remote) useLateAnswer(c call, entries []store.Entry) {
	switch c.op {
	case store.Take:
		// The caller went on without these slots, so nobody else would free them.
		var slots []int
		for i := range entries {
			if entries[i].Limit.Kind == algorithm.Concurrent {
				slots = append(slots, i)
			}
		}
		r.giveBack(c, entries, slots)
		for _, i := range slots {
			entries[i].Charged = false // at worst, the lease ends by itself
		}
	case store.Adjust, store.Reset:
		// Calls that were refused while this one was on its way may fit now.
		r.refusals.invalidate(entries)
	}
}

// abandon withdraws the request of a caller who has left, or gives back its charge.
func (r *remote) abandon(c call, req *request, entries []store.Entry) {
	if req.withdraw() {
		return
	}
	entries = slices.Clone(entries)
	r.spawn(func() {
		<-req.done
		if r.readAnswer(req, entries) == nil && c.op == store.Take {
			r.giveBack(c, entries, allIndexes(entries))
		}
	})
}

// giveBack refunds those of the indexed entries that a Take has charged. An entry
// still shows Charged afterwards only if its refund is known not to have run.
func (r *remote) giveBack(c call, entries []store.Entry, indexes []int) {
	var refunds []store.Entry
	var origins []int
	for _, i := range indexes {
		if refund := entries[i]; refund.Charged {
			refund.Cost = -refund.Cost
			refunds = append(refunds, refund)
			origins = append(origins, i)
		}
	}
	if len(refunds) == 0 {
		return
	}
	defer r.refusals.invalidate(refunds)
	c = call{op: store.Adjust, maxWait: c.maxWait, began: time.Now(), givesBack: true}
	for _, p := range r.sendParts(c, refunds, allIndexes(refunds), sameSlot) {
		for _, i := range p.indexes {
			e := &entries[origins[i]]
			e.Charged = errors.Is(p.err, store.ErrNotRun)
			if p.err == nil {
				e.Remaining = refunds[i].Remaining
				e.Next = refunds[i].Next
				e.Reset = refunds[i].Reset
			}
		}
	}
}

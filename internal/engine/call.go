package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
)

// Errors of use. A refusal is never an error.
var (
	ErrNegativeCost = errors.New("a cost cannot be negative: settle or cancel a reservation to give something back")
	ErrMixedStores  = errors.New("the limiters of one call must use the same store")
	ErrNeedsReserve = errors.New("a concurrency limit has to be given its slot back: use Reserve, then Settle or Cancel")
	ErrTwoQueues    = errors.New("a call can queue in only one leaky bucket: use another algorithm for the other limits")
	ErrNoLimiter    = errors.New("the limiter is nil or was not made by New")
)

// NoDeadline is the maxWait of a caller that queues as long as the limit lets it.
const NoDeadline = time.Duration(1<<63 - 1)

// few is how many states a call can touch while its entries stay on the stack.
const few = 8

// Allow admits the charges, all or none, at zero wait.
func Allow(ctx context.Context, charges ...Charge) (Decision, error) {
	var d Decision
	err := d.call(ctx, verb{op: store.Take, reports: true}, charges)
	return d, err
}

// Allow is the function Allow, reusing the memory of d.
func (d *Decision) Allow(ctx context.Context, charges ...Charge) error {
	*d = Decision{Items: d.Items[:0]}
	if len(charges) == 1 && d.allowOnly(&charges[0]) {
		return nil
	}
	return d.call(ctx, verb{op: store.Take, reports: true}, charges)
}

// allowOnly decides a charge to one request limit in memory, and reports
// whether c was such a charge.
func (d *Decision) allowOnly(c *Charge) bool {
	l, cost := c.Limiter, c.Cost.requests
	if l == nil || l.only == nil || l.only.Unit != algorithm.Requests || !c.Cost.valid() || cost < 1 || cost > l.only.Capacity {
		return false
	}
	taken := l.backend.local.TakeOne(l.only, c.Key, cost, true)
	retryAfter, remaining, next, reset := taken.RetryAfter, taken.Remaining, taken.Next, taken.Reset
	if d.RetryAfter = micros(retryAfter); retryAfter > 0 {
		d.Outcome = Refused
	}
	d.Items = append(d.Items, Item{
		Limiter: l, Limit: l.only, Key: c.Key, Outcome: d.Outcome, Cost: cost,
		Remaining: remaining, RetryAfter: d.RetryAfter, Next: micros(next), Reset: time.UnixMicro(reset),
	})
	return true
}

// Peek gives the decision that Reserve would give, and charges nothing.
func Peek(ctx context.Context, charges ...Charge) (Decision, error) {
	return PeekWithin(ctx, NoDeadline, charges...)
}

// PeekWithin is Peek for a caller that would queue for at most maxWait.
func PeekWithin(ctx context.Context, maxWait time.Duration, charges ...Charge) (Decision, error) {
	var d Decision
	err := d.call(ctx, verb{op: store.Peek, maxWait: maxWait, slots: true}, charges)
	return d, err
}

// Record charges for something that has happened, into debt if need be. It
// leaves concurrency limits out. The outcome is Allowed or Unavailable.
func Record(ctx context.Context, charges ...Charge) (Decision, error) {
	var d Decision
	err := d.call(ctx, verb{op: store.Adjust, maxWait: NoDeadline}, charges)
	return d, err
}

// Reset makes every limit of key fresh, in the fallback too.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	if l == nil || l.backend == nil {
		return ErrNoLimiter
	}
	var entries []store.Entry
	for _, limit := range l.limits {
		if limit.N > 0 {
			entries = append(entries, store.Entry{Limit: limit, Key: key})
		}
	}
	defer l.backend.waiters.wake(l.name, key)
	l.backend.local.ApplyHere(store.Reset, 0, entries)
	if l.backend.remote == nil || len(entries) == 0 {
		return nil
	}
	return l.backend.remote.Apply(ctx, store.Reset, 0, entries)
}

// verb is what sets one kind of call apart.
type verb struct {
	op      store.Op
	maxWait time.Duration
	slots   bool // concurrency limits may take part
	reports bool
}

// call fills in d. It is the one path from charges to a store.
func (d *Decision) call(ctx context.Context, v verb, charges []Charge) error {
	size, observed, err := survey(charges)
	if err != nil {
		return err
	}
	var start time.Time
	if observed = observed && v.reports; observed {
		start = time.Now()
	}
	var space [few]store.Entry
	d.Items = slices.Grow(d.Items, size)
	entries, err := d.gather(&v, charges, space[:0])
	if err == nil && len(entries) > 0 {
		err = d.apply(ctx, v, entries)
	}
	if err != nil {
		*d = Decision{Outcome: Unavailable}
		return err
	}
	if observed {
		d.Record = d.report(start, charges)
	}
	return nil
}

// survey checks the charges, and counts their limits.
func survey(charges []Charge) (size int, observed bool, err error) {
	if len(charges) > MaxCharges {
		return 0, false, fmt.Errorf("a call can have at most %d charges", MaxCharges)
	}
	for i := range charges {
		l := charges[i].Limiter
		switch {
		case l == nil || l.backend == nil:
			return 0, false, ErrNoLimiter
		case !charges[i].Cost.valid():
			return 0, false, ErrNegativeCost
		}
		if first := charges[0].Limiter.backend; l.backend != first && (!l.backend.private || !first.private) {
			return 0, false, ErrMixedStores
		}
		size, observed = size+len(l.limits), observed || l.sink != nil
	}
	return size, observed, nil
}

// gather makes one item and one entry for each state that the charges name.
// Turns in two leaky buckets cannot be booked for one moment, so such a call loses its wait.
func (d *Decision) gather(v *verb, charges []Charge, entries []store.Entry) ([]store.Entry, error) {
	queues := 0
	for c := range charges {
		charge, group := &charges[c], 0
		if charge.Limiter.shadow {
			group = c + 1
		}
		earlier := len(d.Items)
		for index, limit := range charge.Limiter.limits {
			cost, need, applies := charge.Cost.of(limit)
			if limit.Kind == algorithm.Concurrent && !v.slots {
				if v.op == store.Take && group == 0 {
					return nil, ErrNeedsReserve
				}
				applies = false
			}
			if !applies {
				continue
			}
			if i := d.find(earlier, charge.Limiter, limit, charge.Key); i >= 0 {
				e := &entries[i]
				e.Cost = min(e.Cost+cost, algorithm.MaxCost)
				e.Need = max(e.Need, need, e.Cost)
				if limit.Capacity < e.Limit.Capacity {
					// Two plans of one name: the call has to fit the smaller.
					e.Limit, d.Items[i].Limit, d.Items[i].Limiter, d.Items[i].index = limit, limit, charge.Limiter, index
				}
				continue
			}
			if limit.Kind == algorithm.LeakyBucket && group == 0 && v.op != store.Adjust {
				queues++
			}
			entries = append(entries, store.Entry{Limit: limit, Key: charge.Key, Cost: cost, Need: need, Group: group})
			d.Items = append(d.Items, Item{Limiter: charge.Limiter, Limit: limit, Key: charge.Key, Charge: c, Shadow: group != 0, index: index})
		}
	}
	if queues > 1 {
		if !charges[0].Limiter.meetQueues {
			return nil, ErrTwoQueues
		}
		v.maxWait = 0
	}
	return entries, nil
}

// find is the index among the first n items of the one for this state, or -1.
func (d *Decision) find(n int, l *Limiter, limit *store.Limit, key string) int {
	for i := range n {
		if it := &d.Items[i]; it.Limit.SameState(limit) && it.Key == key && it.Limiter.backend == l.backend {
			return i
		}
	}
	return -1
}

// apply decides entries, which run parallel to d.Items.
func (d *Decision) apply(ctx context.Context, v verb, entries []store.Entry) error {
	op := d.screen(v.op, entries)
	var space [few]int
	sent := space[:0] // the item of each entry that a store is to see
	for i := range entries {
		if d.Items[i].Cost = entries[i].Cost; entries[i].Limit.N > 0 {
			entries[len(sent)] = entries[i]
			sent = append(sent, i)
		}
	}
	entries = entries[:len(sent)]
	maxWait := v.maxWait.Microseconds()

	if remote := d.Items[0].Limiter.backend.remote; remote != nil && len(entries) > 0 {
		shared := slices.Clone(entries)
		if err := remote.Apply(ctx, op, maxWait, shared); err == nil {
			d.conclude(sent, shared)
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		op, sent, entries = d.degrade(op, sent, entries)
	}
	memory.ApplyAcross(func(i int) *memory.Store { return d.Items[sent[i]].Limiter.backend.local }, op, maxWait, entries)
	d.conclude(sent, entries)
	return nil
}

// screen marks the items that can never fit. Their entries, and those that
// would be charged together with them, are then only read.
func (d *Decision) screen(op store.Op, entries []store.Entry) store.Op {
	if op == store.Adjust {
		return op
	}
	for i := range entries {
		e, it := &entries[i], &d.Items[i]
		switch {
		case e.Limit.N == 0:
			it.Outcome = Blocked
		case e.Need > e.Limit.MaxNeed():
			it.Outcome = TooCostly
		default:
			continue
		}
		e.Need = 0
		if e.Group == 0 {
			op = store.Peek
			continue
		}
		for j := range entries {
			if entries[j].Group == e.Group {
				entries[j].Cost = 0
			}
		}
	}
	return op
}

// degrade turns a call that the shared store failed into one for the fallback.
func (d *Decision) degrade(op store.Op, sent []int, entries []store.Entry) (store.Op, []int, []store.Entry) {
	d.Degraded = true
	kept := 0
	for i, e := range entries {
		it := &d.Items[sent[i]]
		if it.Limiter.onFailure != FailLocal {
			it.Unknown = it.Outcome == Allowed
			if it.Unknown && it.Limiter.onFailure == FailClosed && !it.Shadow {
				it.Outcome, op = Unavailable, store.Peek
			}
			continue
		}
		// A cost beyond the share waits for all of it, and the rest is debt.
		e.Limit = it.Limiter.shares[it.index]
		e.Need = min(e.Need, e.Limit.MaxNeed())
		if it.Outcome == Allowed {
			it.Limit = e.Limit
		}
		entries[kept], sent[kept] = e, sent[i]
		kept++
	}
	return op, sent[:kept], entries[:kept]
}

// conclude copies the store's results to the items, and sums them up.
func (d *Decision) conclude(sent []int, entries []store.Entry) {
	for i := range entries {
		e, it := &entries[i], &d.Items[sent[i]]
		it.Outcome, it.charged, it.ticket = max(it.Outcome, e.Outcome), e.Charged, e.At
		it.Remaining, it.Reset = e.Remaining, time.UnixMicro(e.Reset)
		it.RetryAfter, it.Next = micros(e.RetryAfter), micros(e.Next)
		if !it.Shadow {
			d.Delay = max(d.Delay, micros(e.Delay))
		}
	}
	for i := range d.Items {
		if it := &d.Items[i]; !it.Shadow {
			d.Outcome, d.RetryAfter = max(d.Outcome, it.Outcome), max(d.RetryAfter, it.RetryAfter)
		}
	}
	if d.Outcome != Allowed {
		d.Delay = 0
	}
	if d.Outcome != Refused {
		d.RetryAfter = 0
	}
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }

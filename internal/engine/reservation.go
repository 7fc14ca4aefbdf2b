package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
)

// ErrNotReserved is the error of settling a charge that the reservation does not hold.
var ErrNotReserved = errors.New("the reservation holds no charge for this limiter and key")

// Reservation is a decision whose charges can still be corrected. If it was
// allowed it has to end, by Settle or Cancel; the first of them wins. Both do
// nothing on one that was not allowed, and both go ahead when ctx has ended.
type Reservation struct {
	Decision
	turn  time.Time
	ended atomic.Bool
	space [2]Item // saves most calls an allocation
}

// Reserve admits the charges, all or none. It takes concurrency slots, and books
// a turn in a leaky bucket if that is at most maxWait away.
func Reserve(ctx context.Context, maxWait time.Duration, charges ...Charge) (*Reservation, error) {
	return reserve(ctx, verb{op: store.Take, maxWait: max(maxWait, 0), slots: true, reports: true}, charges)
}

func reserve(ctx context.Context, v verb, charges []Charge) (*Reservation, error) {
	r := new(Reservation)
	r.Items = r.space[:0]
	if err := r.call(ctx, v, charges); err != nil {
		return nil, err
	}
	if r.Delay > 0 {
		r.turn = time.Now().Add(r.Delay)
	}
	return r, nil
}

// MaxWait is how long a caller with ctx can queue.
func MaxWait(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(time.Until(deadline), 0)
	}
	return NoDeadline
}

// Hold waits for the booked turn. If ctx ends first, it cancels the reservation
// and returns the context's error.
func (r *Reservation) Hold(ctx context.Context) error {
	if r.Delay == 0 {
		return nil
	}
	timer := time.NewTimer(time.Until(r.turn))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		_ = r.Cancel(ctx) // a lost give-back only leaves the charge standing
		return err
	}
	return nil
}

// Settle sets the charges that actual names to their true cost, keeps the rest,
// and frees the slots. Limits of a unit that a cost leaves out keep their charge;
// Flat(0) gives back everything. If actual is invalid, Settle keeps every charge,
// still frees the slots, and returns the error.
func (r *Reservation) Settle(ctx context.Context, actual ...Charge) error {
	var invalid error
	for i := range actual {
		if err := r.holds(&actual[i]); err != nil {
			actual, invalid = nil, err
			break
		}
	}
	return errors.Join(invalid, r.end(ctx, func(it *Item) int64 {
		total, named := int64(0), false
		for i := range actual {
			if a := &actual[i]; it.answersTo(a) {
				if cost, _, applies := a.Cost.of(it.Limiter.limits[it.index]); applies {
					total, named = min(total+cost, algorithm.MaxCost), true
				}
			}
		}
		if !named {
			return it.Cost
		}
		return total
	}))
}

// Cancel gives everything back.
func (r *Reservation) Cancel(ctx context.Context) error {
	return r.end(ctx, func(*Item) int64 { return 0 })
}

func (it *Item) answersTo(c *Charge) bool {
	if c.Key != it.Key || c.Limiter.backend != it.Limiter.backend {
		return false
	}
	return c.Limiter == it.Limiter || slices.ContainsFunc(c.Limiter.limits, it.Limit.SameState)
}

func (r *Reservation) holds(c *Charge) error {
	switch {
	case c.Limiter == nil || c.Limiter.backend == nil:
		return ErrNoLimiter
	case !c.Cost.valid():
		return ErrNegativeCost
	}
	for i := range r.Items {
		if r.Items[i].answersTo(c) {
			return nil
		}
	}
	// A limiter of token limits alone has no item in a call that costs no tokens.
	if !slices.ContainsFunc(c.Limiter.limits, func(l *store.Limit) bool { _, _, applies := c.Cost.of(l); return applies }) {
		return nil
	}
	return fmt.Errorf("limiter %.60q: %w", c.Limiter.name, ErrNotReserved)
}

// end corrects each charge to final(item), in the store that took it.
func (r *Reservation) end(ctx context.Context, final func(*Item) int64) error {
	if r.Outcome != Allowed || r.ended.Swap(true) {
		return nil
	}
	var (
		entrySpace [few]store.Entry
		ownerSpace [few]*Limiter
	)
	entries, owners := entrySpace[:0], ownerSpace[:0]
	for i := range r.Items {
		it := &r.Items[i]
		if !it.charged || r.shadowRefused(it) {
			continue
		}
		delta := -it.Cost
		if it.Limit.Kind != algorithm.Concurrent {
			delta += final(it)
		}
		if delta != 0 {
			entries = append(entries, store.Entry{Limit: it.Limit, Key: it.Key, Cost: delta, At: it.ticket})
			owners = append(owners, it.Limiter)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	var err error
	if remote := owners[0].backend.remote; remote != nil && !r.Degraded {
		err = remote.Apply(context.WithoutCancel(ctx), store.Adjust, 0, slices.Clone(entries))
	} else {
		memory.ApplyAcross(func(i int) *memory.Store { return owners[i].backend.local }, store.Adjust, 0, entries)
	}
	for i, l := range owners {
		if entries[i].Cost < 0 {
			l.backend.waiters.wake(l.name, entries[i].Key)
		}
	}
	return err
}

// shadowRefused reports whether it belongs to a shadow charge that could never
// fit. The store saw such a charge at no cost, and so took it.
func (r *Reservation) shadowRefused(it *Item) bool {
	if !it.Shadow {
		return false
	}
	for i := range r.Items {
		if r.Items[i].Charge == it.Charge && r.Items[i].Outcome != Allowed {
			return true
		}
	}
	return false
}

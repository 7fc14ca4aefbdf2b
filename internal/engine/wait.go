package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// MaxWaiters is the most calls that wait on one store at a time.
const MaxWaiters = 1_000_000

// Reasons that waiting is of no use.
var (
	ErrDeadline    = fmt.Errorf("the rate limit cannot be met before the deadline: %w", context.DeadlineExceeded)
	ErrNeverFits   = errors.New("the cost is more than the limit can ever admit")
	ErrUnavailable = errors.New("the rate limiter's store is unavailable")
	ErrQueueFull   = fmt.Errorf("more than %d calls are waiting for a rate limit", MaxWaiters)
)

// Wait blocks until the charges are admitted and their turn has come, and
// returns the reservation, which the caller may settle. Calls whose first
// charge has the same limiter name and key are admitted in order of arrival.
// With an error, the reservation is the last refusal, if there was one.
func Wait(ctx context.Context, charges ...Charge) (*Reservation, error) {
	return wait(ctx, false, charges)
}

// WaitToReserve is Wait for a caller that will end the reservation, and so may
// take concurrency slots.
func WaitToReserve(ctx context.Context, charges ...Charge) (*Reservation, error) {
	return wait(ctx, true, charges)
}

func wait(ctx context.Context, slots bool, charges []Charge) (*Reservation, error) {
	if _, _, err := survey(charges); err != nil || len(charges) == 0 {
		return new(Reservation), err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	first := charges[0]
	all := &first.Limiter.backend.waiters
	me, err := all.join(first)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	r, err := me.await(ctx, slots, charges)
	all.leave(me)
	if r != nil {
		// Time in the line is queueing, and not what deciding took.
		waited := r.Decision
		if r.Outcome == Allowed && me.waited {
			waited.Delay += time.Since(start)
			start = time.Now()
		}
		waited.report(start, charges)
	}
	if err == nil {
		err = r.Hold(ctx)
	}
	return r, err
}

// await returns once the charges are admitted or cannot be.
func (w *waiter) await(ctx context.Context, slots bool, charges []Charge) (*Reservation, error) {
	if w.ahead != nil {
		if r, err := w.foresee(ctx, charges); err != nil {
			return r, err
		}
	}
	select {
	case <-w.front:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		w.line.asks.Add(1)
		r, err := reserve(ctx, verb{op: store.Take, maxWait: MaxWait(ctx), slots: slots}, charges)
		if err != nil || r.Outcome == Allowed {
			return r, err
		}
		w.refusedAt.Store(w.line.asks.Load())
		if err := hopeless(ctx, r); err != nil {
			return r, err
		}
		pause := r.RetryAfter
		if charges[0].Limiter.backend.Shared() {
			// Nothing tells us of a refund or reset by another process.
			pause = min(pause, time.Second)
		}
		w.waited = true
		timer := time.NewTimer(pause)
		select {
		case <-timer.C:
		case <-w.line.changed:
		case <-ctx.Done():
		}
		timer.Stop()
		if err := ctx.Err(); err != nil {
			return r, err
		}
	}
}

// hopeless says why waiting cannot turn r into an admission, if it cannot.
func hopeless(ctx context.Context, r *Reservation) error {
	switch r.Outcome {
	case Blocked, TooCostly:
		return ErrNeverFits
	case Unavailable:
		return ErrUnavailable
	}
	for i := range r.Items {
		if it := &r.Items[i]; !it.Shadow && turnAfterRefusal(ctx, it) > MaxWait(ctx) {
			return ErrDeadline
		}
	}
	return nil
}

// turnAfterRefusal is how long until a refused item could be acted on: its
// retry, and in a leaky bucket the queueing that the retry leaves.
func turnAfterRefusal(ctx context.Context, it *Item) time.Duration {
	if it.Outcome != Refused {
		return 0
	}
	return it.RetryAfter + min(time.Duration(it.Limit.Queue*it.Limit.Interval), MaxWait(ctx))
}

// foresee fails a call behind others at once if it could not be served in time.
func (w *waiter) foresee(ctx context.Context, charges []Charge) (*Reservation, error) {
	r, err := reserve(ctx, verb{op: store.Peek, maxWait: MaxWait(ctx)}, charges)
	if err == nil {
		err = hopeless(ctx, r)
	}
	if err != nil {
		return r, err
	}
	w.waited = r.Outcome != Allowed
	ahead := charges[0].Limiter.backend.waiters.stillAhead(w)
	for i := range r.Items {
		it := &r.Items[i]
		if it.Limiter != w.charge.Limiter || it.Key != w.charge.Key || !it.Visible() {
			continue
		}
		wait := leastWait(it, ahead[it.index])
		if it.Limit.Kind == algorithm.LeakyBucket {
			wait += float64(max(r.Delay, turnAfterRefusal(ctx, it)))
		}
		if wait > float64(MaxWait(ctx)) {
			it.Outcome, it.RetryAfter = Refused, time.Duration(min(wait, float64(algorithm.MaxRefill)))
			r.Outcome, r.RetryAfter, r.Delay = Refused, max(r.RetryAfter, it.RetryAfter), 0
			return r, ErrDeadline
		}
	}
	return nil, nil
}

// leastWait is a lower bound, in nanoseconds, on the time until its limit has
// admitted the cost ahead and its own. For a leaky bucket it counts from the
// next free turn.
func leastWait(it *Item, ahead int64) float64 {
	l := it.Limit
	period := float64(l.Period) * 1000
	if l.Kind == algorithm.LeakyBucket {
		return float64(ahead) * period / float64(l.N)
	}
	short := ahead + it.Cost - it.Remaining
	switch {
	case short <= 0:
		return 0
	case l.Kind == algorithm.TokenBucket || l.Kind == algorithm.GCRA:
		return float64(it.Next) + float64(short-1)*period/float64(l.N)
	case l.Calendar != algorithm.NoCalendar:
		period *= 0.9 // the shortest month or day
	}
	return float64(it.Next) + float64((short-1)/l.N)*period
}

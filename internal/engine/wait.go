package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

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

func wait(ctx context.Context, withSlots bool, charges []Charge) (*Reservation, error) {
	_, _, err := checkCharges(charges)
	if err != nil || len(charges) == 0 {
		return new(Reservation), err
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	queues := &charges[0].Limiter.backend.waiters
	w, err := queues.join(charges[0])
	if err != nil {
		return nil, err
	}
	start := time.Now()
	r, err := w.reserveInTurn(ctx, withSlots, charges)
	queues.leave(w)
	if r != nil {
		w.report(r.Decision, start, charges)
	}
	if err != nil {
		return r, err
	}
	return r, r.Hold(ctx)
}

// report tells the sinks of a call that joined its queue at start. Time in the
// queue counts as delay, and not as time spent deciding.
func (w *waiter) report(d Decision, start time.Time, charges []Charge) {
	if d.Outcome == Allowed && w.waited {
		d.Delay += time.Since(start)
		start = time.Now()
	}
	d.report(start, charges)
}

// reserveInTurn returns once the charges are admitted or cannot be.
func (w *waiter) reserveInTurn(ctx context.Context, withSlots bool, charges []Charge) (*Reservation, error) {
	if w.joinedBefore != nil {
		refusal, err := w.checkDeadline(ctx, charges)
		if err != nil {
			return refusal, err
		}
	}
	select {
	case <-w.isFirst:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		attempt := w.queue.attempts.Add(1)
		r, err := reserve(ctx, verb{op: store.Take, maxWait: MaxWait(ctx), withSlots: withSlots}, charges)
		if err != nil || r.Outcome == Allowed {
			return r, err
		}
		w.refusedAttempt.Store(attempt)
		if err := reasonToGiveUp(ctx, r); err != nil {
			return r, err
		}
		w.waited = true
		if err := w.sleep(ctx, r.RetryAfter); err != nil {
			return r, err
		}
	}
}

// sleep returns when it is worth asking the store again, or ctx has ended.
func (w *waiter) sleep(ctx context.Context, retryAfter time.Duration) error {
	if w.charge.Limiter.backend.Shared() {
		// Nothing tells us of a refund or reset by another process.
		retryAfter = min(retryAfter, time.Second)
	}
	timer := time.NewTimer(retryAfter)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-w.queue.givenBack:
	case <-ctx.Done():
	}
	return ctx.Err()
}

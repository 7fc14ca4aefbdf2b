package outbound

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine"
)

// waitOptions say how long a call stays in a queue.
type waitOptions struct {
	deadline time.Time
	// hasAlternative marks a call that can go to another target. It does not
	// wait for an account that is paused or cooling down.
	hasAlternative bool
}

// wait queues t and returns when it may be sent, with the learned limits
// charged. charge is for the stated limits. If it has no limiter there are
// none, and the reservation is nil.
func (a *account) wait(ctx context.Context, t *ticket, charge engine.Charge, options waitOptions) (*engine.Reservation, error) {
	a.mu.Lock()
	a.queue.add(t)
	reservation, err := a.waitLocked(ctx, t, charge, options)
	if err == nil {
		a.mu.Unlock()
		return reservation, nil
	}
	a.queue.remove(t)
	a.mu.Unlock()
	if reservation != nil {
		_ = reservation.Cancel(ctx) // if this fails, the charge only stays
	}
	return nil, err
}

// waitLocked releases the mutex while it sleeps. It may return a reservation
// together with an error.
func (a *account) waitLocked(ctx context.Context, t *ticket, charge engine.Charge, options waitOptions) (*engine.Reservation, error) {
	var reservation *engine.Reservation
	for ctx.Err() == nil {
		now := time.Now()
		next, err := a.nextCheckLocked(t, now, options)
		if err != nil {
			return reservation, err
		}
		if next.After(now) {
			a.sleepLocked(ctx, t, next.Sub(now))
			continue
		}
		if charge.Limiter != nil && reservation == nil {
			reservation, err = a.reserveLocked(ctx, charge, options.deadline)
			if err != nil {
				return nil, err
			}
			continue // the account may have been paused meanwhile
		}
		a.recordSendLocked(t, now)
		return reservation, nil
	}
	return reservation, context.Cause(ctx)
}

// nextCheckLocked returns now if t may be sent, a later time at which to ask
// again, or the reason to stop waiting.
func (a *account) nextCheckLocked(t *ticket, now time.Time, options waitOptions) (time.Time, error) {
	if options.hasAlternative && a.coolDown.until.After(now) {
		return now, &QueueError{Reason: errCooling, RetryAfter: a.coolDown.until.Sub(now)}
	}
	if options.hasAlternative && a.pause.until.After(now) {
		return now, &QueueError{Reason: errPaused, RetryAfter: a.pause.until.Sub(now)}
	}

	next := options.deadline
	notBefore := latest(a.queue.blockedUntil, a.pause.until)
	if a.queue.isFront(t) {
		next, notBefore = a.readyLocked(t, now)
		if !next.After(now) {
			return now, nil
		}
		a.queue.blockedUntil = notBefore
	}
	if notBefore.After(options.deadline) || !now.Before(options.deadline) {
		return now, &QueueError{Reason: ErrQueueTimeout, RetryAfter: max(notBefore.Sub(now), 0)}
	}
	return earliest(next, options.deadline), nil
}

// sleepLocked releases the mutex for d, or until t is woken or ctx ends.
func (a *account) sleepLocked(ctx context.Context, t *ticket, d time.Duration) {
	changed := a.queue.changed
	a.mu.Unlock()
	defer a.mu.Lock()
	select {
	case <-time.After(d):
	case <-t.wake:
	case <-changed:
	case <-ctx.Done():
	}
}

// reserveLocked releases the mutex while it waits for the stated limits. If it
// is interrupted or ctx is cancelled, it returns no reservation and no error.
func (a *account) reserveLocked(ctx context.Context, charge engine.Charge, deadline time.Time) (*engine.Reservation, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	a.queue.interruptFront = cancel
	a.mu.Unlock()
	defer a.mu.Lock()

	reservation, err := engine.WaitToReserve(ctx, charge)
	switch {
	case err == nil:
		return reservation, nil
	case errors.Is(err, context.Canceled):
		return nil, nil
	case reservation != nil && reservation.Outcome == engine.Blocked:
		return nil, &QueueError{Reason: ErrBlocked}
	case errors.Is(err, engine.ErrNeverFits):
		return nil, &QueueError{Reason: ErrTooCostly}
	case errors.Is(err, engine.ErrUnavailable):
		return nil, &QueueError{Reason: err}
	case errors.Is(err, context.DeadlineExceeded):
		timeout := &QueueError{Reason: ErrQueueTimeout}
		if reservation != nil {
			timeout.RetryAfter = reservation.RetryAfter
		}
		return nil, timeout
	}
	return nil, err
}

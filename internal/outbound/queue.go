package outbound

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/engine"
)

// Why a call never left the queue.
var (
	ErrQueueFull    = errors.New("too many requests are waiting for the rate limit")
	ErrQueueTimeout = errors.New("the rate limit has no room in the time that the request can wait")
	ErrTooCostly    = errors.New("the request costs more than a stated limit can ever admit")

	// These send a call on to another target.
	errPaused  = errors.New("it is paused after a refusal")
	errCooling = errors.New("it is cooling down after a failure")

	// ErrBlocked is the case of [ErrTooCostly] that no smaller request cures.
	ErrBlocked = fmt.Errorf("%w: the limit is 0", ErrTooCostly)
)

// A QueueError reports a call that was not sent.
type QueueError struct {
	Reason error
	// RetryAfter is the least time until there is room, or 0 if that is unknown.
	RetryAfter time.Duration
}

func (e *QueueError) Error() string {
	if e.RetryAfter < time.Second {
		return e.Reason.Error()
	}
	return fmt.Sprintf("%v; try again in %v", e.Reason, e.RetryAfter.Round(time.Second))
}

func (e *QueueError) Unwrap() error { return e.Reason }

// patience is how long a call will queue.
type patience struct {
	until time.Time
	// choosy calls have another target, and do not wait for one that has refused or failed.
	choosy bool
}

// await returns when t has departed, with the reservation of its stated limits if there are any.
func (p *Pacer) await(ctx context.Context, l *lane, t *ticket, charge engine.Charge, size int, wait patience) (r *engine.Reservation, err error) {
	if !p.count(1, size) {
		return nil, &QueueError{Reason: ErrQueueFull}
	}
	defer p.count(-1, -size)
	wait.until = deadline(ctx, wait.until)
	l.join(t)
	for err == nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
			break
		}
		l.mu.Lock()
		now, news := time.Now(), l.news
		var next time.Time
		switch next, err = l.turn(t, now, wait); {
		case err != nil:
			l.mu.Unlock()
		case next.After(now):
			l.mu.Unlock()
			select {
			case <-time.After(next.Sub(now)):
			case <-t.wake:
			case <-news:
			case <-ctx.Done():
			}
		case p.limiter != nil && r == nil:
			// The lane may pause meanwhile, so it is asked again afterwards.
			stated, cancel := context.WithDeadline(ctx, wait.until)
			l.interrupt = cancel
			l.mu.Unlock()
			r, err = reserve(stated, charge)
			cancel()
		default:
			l.depart(t, now)
			l.mu.Unlock()
			return r, nil
		}
	}
	l.mu.Lock()
	l.leave(t)
	l.mu.Unlock()
	if r != nil {
		_ = r.Cancel(ctx) // a lost give-back only leaves the charge standing
	}
	return nil, err
}

// count adds to what is queued, unless that would be too much.
func (p *Pacer) count(calls, bytes int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.queued+calls > p.size || p.queuedBytes+bytes > maxQueuedBytes {
		return false
	}
	p.queued, p.queuedBytes = p.queued+calls, p.queuedBytes+bytes
	return true
}

// turn returns when t should look again, which is no later than now if it may
// leave, or why it should stop waiting. The caller holds the mutex.
func (l *lane) turn(t *ticket, now time.Time, wait patience) (time.Time, error) {
	switch {
	case wait.choosy && l.cooled.After(now):
		return now, &QueueError{errCooling, l.cooled.Sub(now)}
	case wait.choosy && l.brake.until.After(now):
		return now, &QueueError{errPaused, l.brake.until.Sub(now)}
	}
	at, firm := wait.until, latest(l.blocked, l.brake.until)
	if l.queue.Front() == t.place {
		if at, firm = l.ready(t, now); !at.After(now) {
			return now, nil
		}
		l.blocked = firm
	}
	if firm.After(wait.until) || !now.Before(wait.until) {
		return now, &QueueError{ErrQueueTimeout, max(firm.Sub(now), 0)}
	}
	return earliest(at, wait.until), nil
}

// reserve waits for the stated limits. It returns neither a reservation nor an
// error if ctx is cancelled.
func reserve(ctx context.Context, charge engine.Charge) (*engine.Reservation, error) {
	r, err := engine.WaitToReserve(ctx, charge)
	switch {
	case err == nil:
		return r, nil
	case errors.Is(err, context.Canceled):
		return nil, nil
	case r != nil && r.Outcome == engine.Blocked:
		return nil, &QueueError{Reason: ErrBlocked}
	case errors.Is(err, engine.ErrNeverFits):
		return nil, &QueueError{Reason: ErrTooCostly}
	case !errors.Is(err, context.DeadlineExceeded):
		return nil, err
	case r != nil:
		return nil, &QueueError{ErrQueueTimeout, r.RetryAfter}
	}
	return nil, &QueueError{Reason: ErrQueueTimeout}
}

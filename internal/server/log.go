package server

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	logWindow   = 10 * time.Second
	logRepeats  = 10   // of one message in a window
	logMessages = 1000 // told apart; any others count as one
)

// Throttle returns a handler that traffic cannot make flood next. It passes a
// message ten times in ten seconds, and says on the next how many it dropped.
func Throttle(next slog.Handler) slog.Handler {
	return throttled{next, &repeats{byMessage: map[string]*tally{}}}
}

// unthrottled returns log without its throttle, for lines that must never be
// dropped, such as the record of an operator's change.
func unthrottled(log *slog.Logger) *slog.Logger {
	if t, ok := log.Handler().(throttled); ok {
		return slog.New(t.Handler)
	}
	return log
}

type throttled struct {
	slog.Handler
	repeats *repeats
}

func (t throttled) Handle(ctx context.Context, record slog.Record) error {
	dropped, ok := t.repeats.admit(record.Message, record.Time)
	if !ok {
		return nil
	}
	if dropped > 0 {
		record = record.Clone()
		record.AddAttrs(slog.Int("repeats_dropped", dropped))
	}
	return t.Handler.Handle(ctx, record)
}

func (t throttled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return throttled{t.Handler.WithAttrs(attrs), t.repeats}
}

func (t throttled) WithGroup(name string) slog.Handler {
	return throttled{t.Handler.WithGroup(name), t.repeats}
}

type repeats struct {
	mu        sync.Mutex
	byMessage map[string]*tally
	others    tally
}

type tally struct {
	since time.Time
	count int
}

func (r *repeats) admit(message string, now time.Time) (dropped int, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.byMessage[message]
	if t == nil {
		t = &r.others
		if len(r.byMessage) < logMessages {
			t = new(tally)
			r.byMessage[message] = t
		}
	}
	if now.Sub(t.since) >= logWindow {
		dropped = max(t.count-logRepeats, 0)
		*t = tally{since: now}
	}
	t.count++
	return dropped, t.count <= logRepeats
}

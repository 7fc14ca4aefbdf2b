package outbound

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/outbound/feedback"
)

// TargetHeader names the target that answered.
const TargetHeader = "Sluice-Target"

// ErrNoTarget is wrapped by the error for a request that every target had to skip.
var ErrNoTarget = errors.New("no target can take this request")

// FallbackConfig describes a [Fallback].
type FallbackConfig struct {
	Targets []Target
	// Pace applies to each target, with the target's own limits.
	Pace PaceConfig
	// SpillAfter is how long a call queues for a target that is not its last.
	// With 0 it leaves only one that refuses or fails.
	SpillAfter time.Duration
	// Strip, if set, removes credentials that are in unusual places from a
	// request to a target that must not see them.
	Strip    func(*http.Request)
	Observer *sluice.Observer
	Log      *slog.Logger
}

// A Fallback sends each call to the first of its targets that answers.
type Fallback struct {
	config  FallbackConfig
	targets []*target
}

// NewFallback returns a Fallback that sends with next.
func NewFallback(next http.RoundTripper, c FallbackConfig) (*Fallback, error) {
	if len(c.Targets) == 0 {
		return nil, errors.New("there must be at least one target")
	}
	c.Log = cmp.Or(c.Log, slog.Default())
	f := &Fallback{config: c}
	mirrors := !slices.ContainsFunc(c.Targets, func(t Target) bool { return t.Key != "" || t.API != "" })
	for i, t := range c.Targets {
		err := t.check()
		if err != nil {
			return nil, fmt.Errorf("target %d: %w", i+1, err)
		}
		t.Name = cmp.Or(t.Name, t.URL.Host)
		// Limits are those of an account. Processes share them by its digest.
		pace := c.Pace
		id := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", t.Name, t.URL.Path, t.Key))
		pace.Limits, pace.Name = t.Limits, fmt.Sprintf("%s-%x", pace.Name, id[:8])
		pacer, err := NewPacer(next, pace)
		if err != nil {
			return nil, fmt.Errorf("target %s: %w", t.Name, err)
		}
		// A caller's credentials are meant for the first target's host.
		first := c.Targets[0]
		trusted := t.Key == "" && (mirrors || first.Key == "" && first.URL.Host == t.URL.Host)
		f.targets = append(f.targets, &target{t, pacer, trusted, c.Strip})
	}
	return f, nil
}

// An attempt is a call's turn at one target.
type attempt struct {
	target  *target
	call    *call
	resp    *http.Response
	verdict feedback.Verdict
	err     error
	queue   *QueueError // err, if the call was never sent
}

// RoundTrip implements [http.RoundTripper].
func (f *Fallback) RoundTrip(req *http.Request) (*http.Response, error) {
	c, err := hold(req)
	if err != nil {
		return nil, err
	}
	trip := trip{Fallback: f, call: c, ctx: req.Context(), until: time.Now().Add(f.config.Pace.QueueTimeout)}
	a, err := trip.run()
	if err != nil || a.queue != nil && !trip.sent {
		c.drop()
	}
	if err != nil {
		return nil, err
	}
	if a.err == nil {
		a.err = a.target.restore(c, a.resp)
	}
	if a.err != nil {
		return nil, fmt.Errorf("%s: %w", a.target.Name, a.err)
	}
	if a.resp.Header == nil {
		a.resp.Header = http.Header{}
	}
	a.target.conceal(a.resp.Header)
	a.resp.Header.Set(TargetHeader, a.target.Name)
	a.resp.Request = req // the one that was sent holds the target's key
	return a.resp, nil
}

// A trip is one call's way through the targets.
type trip struct {
	*Fallback
	call  *call
	ctx   context.Context
	until time.Time

	skipped []error
	sent    bool
	last    *attempt
	best    *attempt // the failure to return if every target fails
}

// run returns the attempt whose outcome the caller gets.
func (t *trip) run() (*attempt, error) {
	var passed []*attempt // targets that were too busy to be asked
	a, rest := t.next(t.targets)
	if a == nil {
		return nil, fmt.Errorf("%w: %w", ErrNoTarget, joined(t.skipped))
	}
	for a != nil {
		wait := patience{until: t.until, choosy: len(rest) > 0 || t.last != nil}
		if spill := t.config.SpillAfter; spill > 0 && len(rest) > 0 {
			wait.until = earliest(t.until, time.Now().Add(spill))
		}
		if t.try(a, wait) {
			return a, nil
		}
		if a.queue != nil && !errors.Is(a.queue, ErrTooCostly) {
			passed = append(passed, a)
		}
		a, rest = t.next(rest)
	}
	// No target was free, so wait for the one that will be soonest.
	slices.SortStableFunc(passed, func(a, b *attempt) int {
		return cmp.Or(cmp.Compare(b.promise(), a.promise()), cmp.Compare(a.queue.RetryAfter, b.queue.RetryAfter))
	})
	for _, a := range passed {
		if b := t.best; b.resp != nil && b.promise() == curable && (a.promise() != curable || b.verdict.Wait < a.queue.RetryAfter) {
			break // a retry of b comes sooner
		}
		again := &attempt{target: a.target, call: a.call}
		if t.best == a {
			t.best = nil
		}
		if t.try(again, patience{until: t.until}) {
			return again, nil
		}
	}
	return t.best, nil
}

// next returns an attempt at the first target that can carry the call, and the
// targets after it. Calls are translated only for targets that they reach.
func (t *trip) next(targets []*target) (*attempt, []*target) {
	for i, target := range targets {
		c, err := target.carry(t.call)
		if err == nil {
			return &attempt{target: target, call: c}, targets[i+1:]
		}
		t.config.Log.Warn("target skipped", "target", target.Name, "reason", err)
		t.skipped = append(t.skipped, fmt.Errorf("%s: %w", target.Name, err))
	}
	return nil, nil
}

// try makes an attempt and reports whether its outcome is final.
func (t *trip) try(a *attempt, wait patience) bool {
	a.resp, a.verdict, a.err = a.target.pacer.send(a.call, wait)
	a.queue, _ = errors.AsType[*QueueError](a.err)
	t.sent = t.sent || a.queue == nil
	if a.resp != nil && a.resp.StatusCode == http.StatusUnauthorized && a.target.Key != "" {
		t.config.Log.Warn("a target rejected its key", "target", a.target.Name)
		a.verdict.Kind = feedback.OutOfCredit // no wait cures it, and another target may work
	}
	if from := t.last; from != nil && from.target != a.target && a.queue == nil {
		if t.config.Observer != nil && t.config.Observer.Fallback != nil {
			t.config.Observer.Fallback(sluice.FallbackEvent{From: from.target.Name, To: a.target.Name})
		}
		t.config.Log.Debug("fell back", "from", from.target.Name, "to", a.target.Name, "reason", from.reason())
	}
	if a.queue == nil || t.last == nil {
		t.last = a
	}
	if len(t.targets) == 1 || t.ctx.Err() != nil || !t.movesOn(a) {
		return true
	}
	if a.resp != nil {
		if a.resp = shelve(a.resp, a.verdict); a.resp == nil {
			a.err = fmt.Errorf("%s, with a reply that was cut off or too long to keep", a.verdict.Kind)
		}
	}
	if b := t.best; b == nil || a.promise() > b.promise() || a.promise() == b.promise() && a.sooner(b) {
		t.best = a
	}
	return false
}

// movesOn reports whether a failed in a way that lets another target be asked.
func (t *trip) movesOn(a *attempt) bool {
	repeatable := t.call.idempotent() || t.call.stateless()
	switch {
	case a.queue != nil:
		return true
	case !t.call.whole:
		return false
	case a.err != nil:
		return repeatable || unsent(a.err)
	case a.verdict.Kind == feedback.Failed:
		return repeatable
	}
	return a.verdict.Kind != feedback.Answered
}

// How likely the next try at a target is to succeed.
const (
	hopeless = iota
	refusing
	broken
	curable
)

func (a *attempt) promise() int {
	switch {
	case errors.Is(a.err, ErrTooCostly), errors.Is(a.err, errCooling):
		return hopeless
	case a.verdict.Kind >= feedback.OutOfCredit:
		return refusing
	case a.queue == nil && (a.err != nil || a.verdict.Kind == feedback.Failed):
		return broken
	}
	return curable
}

// sooner prefers a real reply, and of two the one that asks for less patience.
func (a *attempt) sooner(b *attempt) bool {
	if a.resp == nil || b.resp == nil {
		return b.resp == nil
	}
	return a.verdict.Wait <= b.verdict.Wait
}

func (a *attempt) reason() string {
	if a.err != nil {
		return a.err.Error()
	}
	return a.verdict.Kind.String()
}

// joined is [errors.Join] on one line.
type joined []error

func (j joined) Unwrap() []error { return j }

func (j joined) Error() string {
	texts := make([]string, len(j))
	for i, err := range j {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}

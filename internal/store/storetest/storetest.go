// Package storetest is the suite that every store has to pass. It drives a store
// through the engine, under a clock that only the test moves.
package storetest

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// Open returns a store that follows clock. Each test uses limiter names of its
// own, so stores may share a server. No state may be lost to real time, and no
// refusal may be remembered past a move of the clock.
type Open func(t *testing.T, clock func() time.Time) store.Store

// Run runs the suite.
func Run(t *testing.T, open Open) {
	for _, group := range []struct {
		name  string
		tests map[string]func(*scene)
	}{
		{"timed", timedTests()},
		{"counting", countingTests()},
		{"settling", settlingTests()},
		{"refunds", refundTests()},
		{"clock", clockTests()},
		{"billing", billingTests()},
		{"model", modelTests()},
		{"parity", parityTests()},
	} {
		t.Run(group.name, func(t *testing.T) {
			for name, test := range group.tests {
				t.Run(name, func(t *testing.T) {
					s := &scene{T: t, scope: fmt.Sprintf("%016x", rand.Uint64())}
					s.set(origin())
					s.backend = engine.NewBackend(open(t, s.now), nil)
					test(s)
				})
			}
		})
	}
}

// origin is where every clock starts: the start of a day, and so of a minute.
func origin() time.Time { return time.Date(2031, time.March, 3, 0, 0, 0, 0, time.UTC) }

func rateKinds() []algorithm.Kind {
	return append(countingKinds(), algorithm.LeakyBucket)
}

// countingKinds are the algorithms that admit a whole allowance at once.
func countingKinds() []algorithm.Kind {
	return []algorithm.Kind{algorithm.TokenBucket, algorithm.GCRA, algorithm.FixedWindow, algorithm.SlidingLog, algorithm.SlidingCounter}
}

// scene is one test with its store and clock.
type scene struct {
	*testing.T
	scope   string
	backend *engine.Backend
	micros  atomic.Int64
}

func (s *scene) now() time.Time       { return time.UnixMicro(s.micros.Load()) }
func (s *scene) set(t time.Time)      { s.micros.Store(t.UnixMicro()) }
func (s *scene) at(d time.Duration)   { s.set(origin().Add(d)) }
func (s *scene) pass(d time.Duration) { s.set(s.now().Add(d)) }

func (s *scene) spec(rate string, kind algorithm.Kind) algorithm.Spec {
	s.Helper()
	spec, err := algorithm.ParseRate(rate)
	assert.NoError(s, err)
	spec.Kind = kind
	return spec
}

func (s *scene) limiter(name string, specs ...algorithm.Spec) *engine.Limiter {
	s.Helper()
	return s.build(engine.Config{Name: name, Limits: specs})
}

func (s *scene) build(c engine.Config) *engine.Limiter {
	s.Helper()
	c.Name, c.OnFailure = c.Name+s.scope, engine.FailClosed
	if c.Backend == nil {
		c.Backend = s.backend
	}
	l, err := engine.NewLimiter(c)
	assert.NoError(s, err)
	return l
}

func charge(l *engine.Limiter, cost int64) engine.Charge {
	return engine.Charge{Limiter: l, Key: "key", Cost: engine.Flat(cost)}
}

func (s *scene) reserve(maxWait time.Duration, charges ...engine.Charge) *engine.Reservation {
	s.Helper()
	r, err := engine.Reserve(s.Context(), maxWait, charges...)
	assert.NoError(s, err)
	if r.Degraded {
		s.Fatal("the store failed")
	}
	return r
}

// admits takes cost, and fails the test unless that is allowed.
func (s *scene) admits(l *engine.Limiter, cost int64) *engine.Reservation {
	s.Helper()
	r := s.reserve(0, charge(l, cost))
	if r.Outcome != engine.Allowed {
		s.Fatalf("%s at %v: cost %d refused for %v", l.Limits()[0].Kind, s.now().Sub(origin()), cost, r.RetryAfter)
	}
	return r
}

// refuses fails the test unless cost is refused for exactly wait.
func (s *scene) refuses(l *engine.Limiter, cost int64, wait time.Duration) {
	s.Helper()
	if r := s.reserve(0, charge(l, cost)); r.Outcome != engine.Refused || r.RetryAfter != wait {
		s.Fatalf("%s at %v: cost %d has outcome %d and wait %v, want a refusal for %v",
			l.Limits()[0].Kind, s.now().Sub(origin()), cost, r.Outcome, r.RetryAfter, wait)
	}
}

// hasLeft fails the test unless the limiter's limits have these amounts left.
func (s *scene) hasLeft(l *engine.Limiter, want ...int64) {
	s.Helper()
	d, err := engine.Peek(s.Context(), charge(l, 1))
	assert.NoError(s, err)
	for i, it := range d.Items {
		if it.Remaining != want[i] || d.Degraded {
			s.Fatalf("%s at %v: %s has %d left (degraded: %v), want %d", it.Limit.Kind, s.now().Sub(origin()), it.Limit.Name, it.Remaining, d.Degraded, want[i])
		}
	}
}

// passes is how many of n requests are admitted.
func (s *scene) passes(l *engine.Limiter, n int) (admitted int) {
	s.Helper()
	for range n {
		if s.reserve(0, charge(l, 1)).Outcome == engine.Allowed {
			admitted++
		}
	}
	return admitted
}

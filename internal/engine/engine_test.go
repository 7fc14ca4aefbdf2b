package engine_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
)

// switchable is a shared store that can be taken down.
type switchable struct {
	store.Store
	down bool
}

func (s *switchable) Apply(ctx context.Context, op store.Op, maxWait int64, entries []store.Entry) error {
	if s.down {
		return errors.New("down")
	}
	return s.Store.Apply(ctx, op, maxWait, entries)
}

func shared() (*switchable, *engine.Backend) {
	remote := &switchable{Store: memory.New(memory.Options{})}
	return remote, engine.NewBackend(remote, nil)
}

func hourly(n int64, unit algorithm.Unit) algorithm.Spec {
	return algorithm.Spec{N: n, Period: time.Hour, Unit: unit}
}

func build(t *testing.T, c engine.Config, limits ...algorithm.Spec) *engine.Limiter {
	t.Helper()
	c.Limits = limits
	l, err := engine.NewLimiter(c)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func flat(l *engine.Limiter, n int64) engine.Charge {
	return engine.Charge{Limiter: l, Cost: engine.Flat(n)}
}

func expect(t *testing.T, want engine.Outcome, charges ...engine.Charge) *engine.Reservation {
	t.Helper()
	r, err := engine.Reserve(t.Context(), 0, charges...)
	if err != nil || r.Outcome != want {
		t.Fatalf("got %+v, %v, want outcome %d", r, err, want)
	}
	return r
}

func hasLeft(t *testing.T, l *engine.Limiter, want ...int64) {
	t.Helper()
	d, _ := engine.Peek(t.Context(), flat(l, 1))
	for i := range want {
		if got := d.Items[i].Remaining; got != want[i] {
			t.Fatalf("%s has %d left, want %d", d.Items[i].Limit.Name, got, want[i])
		}
	}
}

func TestFailureModesCombine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, backend := shared()
		local := build(t, engine.Config{Name: "local", Backend: backend, Instances: 3}, hourly(10, 0))
		open := build(t, engine.Config{Name: "open", Backend: backend, OnFailure: engine.FailOpen}, hourly(1, 0))
		closed := build(t, engine.Config{Name: "closed", Backend: backend, OnFailure: engine.FailClosed}, hourly(9, 0))
		shadow := build(t, engine.Config{Name: "shadow", Backend: backend, OnFailure: engine.FailClosed, Shadow: true}, hourly(9, 0))
		remote.down = true
		expect(t, engine.Unavailable, flat(local, 1), flat(closed, 1))
		for range 4 {
			if r := expect(t, engine.Allowed, flat(local, 1), flat(open, 1), flat(shadow, 1)); !r.Degraded || r.Binding().Limit.Capacity != 4 {
				t.Fatalf("got %+v, want a degraded share of 4", r.Binding())
			}
		}
		expect(t, engine.Refused, flat(local, 1), flat(open, 1))
		if r := expect(t, engine.Allowed, flat(open, 1)); r.Binding() != nil {
			t.Errorf("an open limit shows figures: %+v", r.Binding())
		}
		remote.down = false
		hasLeft(t, local, 10)
	})
}

func TestAShareNeverMakesACostUnfit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, backend := shared()
		l := build(t, engine.Config{Name: "a", Backend: backend, Instances: 5}, hourly(10, 0))
		remote.down = true
		expect(t, engine.TooCostly, flat(l, 11))
		expect(t, engine.Allowed, flat(l, 8))
		if r := expect(t, engine.Refused, flat(l, 8)); r.RetryAfter != 4*time.Hour {
			t.Errorf("got %v, want the 4 hours that 8 take at 2 an hour", r.RetryAfter)
		}
	})
}

func TestAChargeIsSettledInTheStoreThatTookIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, backend := shared()
		l := build(t, engine.Config{Name: "a", Backend: backend}, hourly(10, 0))
		before := expect(t, engine.Allowed, flat(l, 3))
		remote.down = true
		during := expect(t, engine.Allowed, flat(l, 5))
		if before.Cancel(t.Context()) == nil {
			t.Error("a lost give-back was not reported")
		}
		hasLeft(t, l, 5)
		remote.down = false
		if err := during.Cancel(t.Context()); err != nil {
			t.Fatal(err)
		}
		hasLeft(t, l, 7)
		remote.down = true
		hasLeft(t, l, 10)
	})
}

func TestEachUnitTakesItsOwnPartOfACost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := build(t, engine.Config{Name: "a"}, hourly(10, algorithm.Requests),
			hourly(100, algorithm.InputTokens), hourly(50, algorithm.OutputTokens), hourly(120, algorithm.Tokens))
		cost := func(c engine.Cost) engine.Charge { return engine.Charge{Limiter: l, Cost: c} }
		expect(t, engine.TooCostly, cost(engine.Requests(1).WithTokens(101, 0, 0)))
		r := expect(t, engine.Allowed, cost(engine.Requests(1).WithTokens(80, 0, 9000)))
		hasLeft(t, l, 9, 20, 0, 0)
		expect(t, engine.Allowed, cost(engine.Requests(1)))
		expect(t, engine.Refused, cost(engine.Requests(1).WhileTokensLeft()))
		if err := r.Settle(t.Context(), cost(engine.Requests(1).WithTokens(70, 10, 0))); err != nil {
			t.Fatal(err)
		}
		hasLeft(t, l, 8, 30, 40, 40)
		r = expect(t, engine.Allowed, cost(engine.Requests(1).WhileTokensLeft()))
		if err := r.Settle(t.Context(), cost(engine.Requests(1).WithTokens(5, 45, 0))); err != nil {
			t.Fatal(err)
		}
		hasLeft(t, l, 7, 25, 0, 0)
	})
}

func TestAShadowThatCanNeverFitChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shadow := build(t, engine.Config{Name: "a", Shadow: true}, hourly(100, 0), algorithm.Spec{N: 2, Period: time.Second})
		expect(t, engine.Allowed, flat(shadow, 2))
		r := expect(t, engine.Allowed, flat(shadow, 3))
		if r.Items[1].Outcome != engine.TooCostly || r.Binding() != nil {
			t.Errorf("got %+v, want a hidden item that is too costly", r.Items[1])
		}
		if err := r.Cancel(t.Context()); err != nil {
			t.Fatal(err)
		}
		hasLeft(t, shadow, 98, 0)
	})
}

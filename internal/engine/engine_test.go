package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
)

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
		remote, in := shared(t)
		local := build(t, engine.Config{Name: "local", Backend: in.Backend, Instances: 3}, hourly(10, 0))
		open := build(t, engine.Config{Name: "open", Backend: in.Backend, OnFailure: engine.FailOpen}, hourly(1, 0))
		closed := build(t, engine.Config{Name: "closed", Backend: in.Backend, OnFailure: engine.FailClosed}, hourly(9, 0))
		shadow := build(t, engine.Config{Name: "shadow", Backend: in.Backend, OnFailure: engine.FailClosed, Shadow: true}, hourly(9, 0))
		remote.set(down)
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
		remote.recover()
		hasLeft(t, local, 6)
	})
}

func TestAShareNeverMakesACostUnfit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend, Instances: 5}, hourly(10, 0))
		remote.set(down)
		expect(t, engine.TooCostly, flat(l, 11))
		expect(t, engine.Allowed, flat(l, 8))
		if r := expect(t, engine.Refused, flat(l, 8)); r.RetryAfter != 4*time.Hour {
			t.Errorf("got %v, want the 4 hours that 8 take at 2 an hour", r.RetryAfter)
		}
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

package redisstore

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

func TestAFloodFromARefusedClientStaysAwayFromRedis(t *testing.T) {
	w := &witness{}
	lim := limiter(t, open(t, redistest.Start(t).URL(), w.option()), "api", sluice.Per(3, year))
	const flood = 20_000
	for i := range flood {
		if d := allow(t, lim, "mallory"); d.Allowed != (i < 3) || d.Degraded {
			t.Fatalf("request %d: %+v", i+1, d)
		}
	}
	if trips := w.trips.Load(); trips >= flood/100 {
		t.Errorf("%d of %d requests reached Redis", trips, flood)
	}
}

func TestARememberedRefusalGivesWay(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	s := open(t, server.URL())
	lim := limiter(t, s, "api", sluice.Per(5, year))
	refuse := func(key string) *sluice.Reservation {
		r, err := sluice.Reserve(ctx, lim.Charge(key, 4))
		assert.NoError(t, err)
		if d, _ := lim.AllowN(ctx, key, 2); d.Allowed {
			t.Fatalf("%s was not refused", key)
		}
		return r
	}
	admit := func(lim *sluice.Limiter, key string, cost int64) {
		if d, err := lim.AllowN(ctx, key, cost); err != nil || !d.Allowed {
			t.Errorf("%s: %+v, %v", key, d, err)
		}
	}

	refuse("to a smaller cost")
	admit(lim, "to a smaller cost", 1)

	assert.NoError(t, refuse("to a refund").Cancel(ctx))
	admit(lim, "to a refund", 2)

	refuse("to a reset")
	assert.NoError(t, lim.Reset(ctx, "to a reset"))
	admit(lim, "to a reset", 2)

	refuse("to a raised limit")
	admit(limiter(t, s, "api", sluice.Per(6, year)), "to a raised limit", 2)

	here, there := limiter(t, s, "jobs", sluice.Concurrent(1)), limiter(t, open(t, server.URL()), "jobs", sluice.Concurrent(1))
	held, err := sluice.Reserve(ctx, there.Charge("alice", 1))
	assert.NoError(t, err)
	for _, want := range []bool{false, true} {
		if r, err := sluice.Reserve(ctx, here.Charge("alice", 1)); err != nil || r.Allowed != want {
			t.Errorf("a slot held, then freed, elsewhere: %+v, %v", r, err)
		}
		assert.NoError(t, held.Cancel(ctx))
	}
}

func TestARefusalIsRememberedUntilItsRetryTimeAndAtMostASecond(t *testing.T) {
	limit, err := store.NewLimit("api", algorithm.Spec{N: 1, Period: time.Minute})
	assert.NoError(t, err)
	for wait, life := range map[time.Duration]time.Duration{300 * time.Millisecond: 300 * time.Millisecond, time.Minute: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := newRefusalCache()
			entries := []store.Entry{{Limit: limit, Cost: 1, Need: 1, Result: store.Result{Outcome: store.Refused, RetryAfter: wait.Microseconds()}}}
			id := r.identify(0, entries)
			r.add(id, time.Now(), entries)
			time.Sleep(life - time.Microsecond)
			if want := (wait - life).Microseconds() + 1; !r.lookUp(id, time.Now(), entries) || entries[0].RetryAfter != want {
				t.Errorf("just before %v: %+v, want a wait of %d", life, entries[0].Result, want)
			}
			time.Sleep(time.Microsecond)
			if r.lookUp(id, time.Now(), entries) {
				t.Errorf("a wait of %v is still remembered after %v", wait, life)
			}
		})
	}
}

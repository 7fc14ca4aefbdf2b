package admin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func sharing(redis *redistest.Server, onFailure string) string {
	return openAdmin + "store: {url: \"" + redis.URL() + "\", timeout: 10s, on_failure: " + onFailure + "}\n" + testPolicy
}

func TestAResetHoldsOnEveryInstance(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	one, other := newRig(t, sharing(redis, "closed")), newRig(t, sharing(redis, "closed"))
	if status := other.send(20, "/api/a", initech); status != http.StatusTooManyRequests {
		t.Fatalf("the client is not blocked: %d", status)
	}
	if got := left(t, one.get("/v1/usage?rule=api&key=initech")); got != "free: 0/3" {
		t.Errorf("the first instance sees %q", got)
	}
	if usage := decode[Usage](t, one.reset(`{"rule":"api","key":"initech"}`)); !usage.Shared {
		t.Error("the reset is said to hold on one instance")
	}
	testprog.Eventually(t, "the other instance to admit the client", func() bool {
		return other.send(1, "/api/a", initech) == http.StatusOK
	})
}

func TestARedisOutageShowsButLeavesTheInstanceReady(t *testing.T) {
	t.Parallel()
	for mode, status := range map[string]int{"local": 200, "open": 200, "closed": 503} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			g := newRig(t, sharing(redis, mode))
			breakerIs := func(state string) bool {
				g.send(1, "/login")
				return strings.Contains(g.get("/metrics").Body.String(), "\nsluice_store_breaker_open "+state)
			}
			redis.Kill()
			testprog.Eventually(t, "the breaker to open", func() bool { return breakerIs("1") })

			if got, ready := g.send(1, "/api/a", acme), g.get("/readyz").Code; got != status || ready != http.StatusOK {
				t.Errorf("a request gets %d and /readyz %d, want %d and 200", got, ready, status)
			}
			if mode == "closed" {
				g.wantMetrics(`decisions_total{outcome="unavailable",plan="pro",rule="api"} 1`, `suspected_false_positives_total{plan="pro",rule="api"} 1`)
			}
			g.monitor.Sample()
			if live := decode[liveReport](t, g.get("/page/live")); !live.Store.Redis || !live.Store.BreakerOpen || live.Whole.StoreErrors == 0 {
				t.Errorf("the dashboard is told %+v and %+v", live.Store, live.Whole)
			}
			if w := g.reset(`{"rule":"api","key":"acme"}`); w.Code != http.StatusServiceUnavailable || !strings.Contains(g.logged(), "did not reach") {
				t.Errorf("a reset that cannot be stored gets %d %s", w.Code, w.Body)
			}

			redis.Restart()
			testprog.Eventually(t, "the breaker to close", func() bool { return breakerIs("0") })
		})
	}
}

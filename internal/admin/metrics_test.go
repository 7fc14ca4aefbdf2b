package admin

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/policy/rules"
)

func TestMetricsAfterKnownTraffic(t *testing.T) {
	g := newRig(t, openAdmin+testPolicy)
	g.send(5, "/api/a", acme)    // a burst limit refuses three
	g.send(4, "/api/a", initech) // its only limit refuses one
	g.send(3, "/api/a")
	g.send(1, "/login")
	g.send(1, "/login", initech) // a stranger has spent their address
	g.send(1, "/closed", acme)
	g.send(9, "/unlimited", acme)
	g.get("/v1/usage?rule=api&key=acme")
	g.monitor.Observer().Reload(sluice.ReloadEvent{Err: errors.New("a typo")})
	g.wantMetrics(
		`requests_total{outcome="allowed"} 7`, `requests_total{outcome="refused"} 8`, `decision_duration_seconds_count 15`,
		`decisions_total{outcome="allowed",plan="pro",rule="api"} 2`, `decisions_total{outcome="refused",plan="pro",rule="api"} 3`,
		`decisions_total{outcome="allowed",plan="free",rule="api"} 3`, `decisions_total{outcome="refused",plan="free",rule="api"} 1`,
		`decisions_total{outcome="refused",plan="anonymous",rule="api"} 2`,
		`decisions_total{outcome="allowed",plan="",rule="trial"} 3`, `decisions_total{outcome="shadow_refused",plan="",rule="trial"} 3`,
		`decisions_total{outcome="refused",plan="",rule="trial"} 0`,
		`suspected_false_positives_total{plan="pro",rule="api"} 3`,
		`suspected_false_positives_total{plan="free",rule="api"} 0`,
		`suspected_false_positives_total{plan="anonymous",rule="api"} 0`,
		`suspected_false_positives_total{plan="",rule="login"} 1`,
		`suspected_false_positives_total{plan="",rule="closed"} 0`,
		`reloads_total{result="failure"} 1`, `keys_evicted_total 0`,
	)
}

func TestQueueingIsNotCountedAsAddedLatency(t *testing.T) {
	for _, scope := range []string{"shared", "instance"} {
		synctest.Test(t, func(t *testing.T) {
			g := newRig(t, openAdmin+strings.Replace(testPolicy, "name: queue,", "name: queue, scope: "+scope+",", 1))
			g.send(2, "/queue")
			g.wantMetrics(
				`requests_total{outcome="delayed"} 1`, `decisions_total{outcome="delayed",plan="",rule="queue"} 1`,
				`queue_duration_seconds_sum 3600`, `decision_duration_seconds_sum 0`,
			)
		})
	}
}

func TestAPlanThatACallerNamesAddsNoSeries(t *testing.T) {
	g := newRig(t, openAdmin+testPolicy)
	g.send(1, "/api/a", "From: 10.1.0.1", "X-User-Id: eve", "X-Plan: invented")
	g.wantMetrics(`decisions_total{outcome="allowed",plan="anonymous",rule="api"} 1`)
	if metrics := g.get("/metrics").Body.String(); strings.Contains(metrics, "invented") {
		t.Error("the plan became a label")
	}
}

func TestAMillionClientsAddNoSeriesAndNoMemory(t *testing.T) {
	g := newRig(t, openAdmin+"store: {max_memory: 1MiB}\n"+testPolicy)
	visit := func(from, to int) {
		for i := from; i < to; i++ {
			addr := netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
			g.enforcer.Current().Admit(t.Context(), &rules.Request{Method: "GET", Path: "/login", Addr: addr, Peer: addr}).Finish(t.Context(), 0)
			if i%1000 == 0 {
				g.send(1, "/login", "From: 203.0.113.7")
			}
		}
	}
	measure := func() (series int, heap int64) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return strings.Count(g.get("/metrics").Body.String(), "\nsluice_"), int64(stats.HeapAlloc)
	}
	visit(0, 1)
	series, heap := measure()
	visit(1, 1_000_000)
	if seriesAfter, heapAfter := measure(); seriesAfter != series || heapAfter-heap > 4<<20 {
		t.Errorf("series went from %d to %d, and the heap grew by %d bytes", series, seriesAfter, heapAfter-heap)
	}
	g.wantMetrics(`decision_duration_seconds_count 1.001e+06`)
	if first := decode[Top](t, g.get("/v1/top")).Busiest[0]; first.Client != "203.0.113.7" || first.Requests > 1000 || first.Requests < 500 {
		t.Errorf("one address sent 1,000 requests among the million, and the busiest is %+v", first)
	}
}

func TestTheDashboardsFiguresCoverFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newRig(t, openAdmin+testPolicy)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go g.monitor.Run(ctx)
		after := func(d time.Duration) liveReport {
			time.Sleep(d)
			synctest.Wait()
			return decode[liveReport](t, g.get("/page/live"))
		}

		g.send(5, "/api/a", acme)
		live := after(sampleEvery)
		if live.Recent.Allowed != 2 || live.Recent.Refused != 3 || live.Rules[0].Suspected != 3 || live.Rules[1].ShadowRefused != 1 {
			t.Errorf("just after the traffic: %+v", live)
		}
		live = after(4 * time.Minute)
		if live.Recent.Refused != 0 || live.Whole.Refused != 3 || len(live.Top.MostRefused) != 1 {
			t.Errorf("four minutes on: %+v and %+v", live.Whole, live.Top)
		}
		live = after(time.Minute)
		if live.Whole.Seconds != 300 || live.Rules[0].Refused != 0 || len(live.Top.Busiest) != 0 {
			t.Errorf("five minutes on: %+v and %+v", live.Whole, live.Top)
		}
	})
}

func TestLatencyQuantilesCoverOnlyTheirInterval(t *testing.T) {
	g := newRig(t, openAdmin+testPolicy)
	decide := func(n int, took time.Duration) {
		for range n {
			g.monitor.Observer().Request(sluice.RequestEvent{Took: took})
		}
	}
	decide(1000, time.Minute)
	g.monitor.Sample()
	decide(90, 2*time.Millisecond)
	decide(10, 80*time.Millisecond)
	g.monitor.Sample()
	g.monitor.Sample()
	points := decode[liveReport](t, g.get("/page/live")).Points
	for _, c := range []struct{ got, want float64 }{
		{*points[0].P99, 1 + 1.5*0.99}, // beyond the last bucket
		{*points[1].P50, 0.001 + 0.0015*50/90},
		{*points[1].P99, 0.05 + 0.05*9/10},
	} {
		if math.Abs(c.got-c.want) > 1e-9 {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
	if points[2].P50 != nil {
		t.Errorf("an interval without requests has a median of %v", *points[2].P50)
	}
}

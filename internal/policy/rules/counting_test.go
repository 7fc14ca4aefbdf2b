package rules_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
)

func TestARefusalCostsOtherRulesNothing(t *testing.T) {
	s := newSite(t, `rules: [{name: group, limits: 10/h}, {name: route, match: {paths: /route}, limits: 3/h}]`)
	s.admits(3, "GET /route")
	s.expect(429, "GET /route")
	s.admits(7, "GET /other")
}

func TestRulesWithOneKeyCountApart(t *testing.T) {
	s := newSite(t, `rules: [{name: a, match: {paths: /a}, limits: 2/h}, {name: b, match: {paths: /b}, limits: 2/h}]`)
	s.admits(2, "GET /a")
	s.admits(2, "GET /b")
	s.unlimited("GET /c")
}

func TestFirstRequestsAtOnceHoldTheLimit(t *testing.T) {
	s := newSite(t, `rules: [{name: api, limits: 5/h}]`)
	var admitted, refused atomic.Int64
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() { map[int]*atomic.Int64{200: &admitted, 429: &refused}[s.send("GET /").Code].Add(1) })
	}
	if wg.Wait(); admitted.Load() != 5 || refused.Load() != 95 {
		t.Errorf("admitted %d, refused %d", admitted.Load(), refused.Load())
	}
}

func TestPlansOverridesAndExemptions(t *testing.T) {
	s := newSite(t, listedClients+`
rules:
  - {name: api, key: client, match: {paths: /api}, plans: {anonymous: 1/h, free: 2/h, pro: 3/h, top: unlimited}}
  - {name: special, key: client, match: {paths: /special}, limits: 1/h, overrides: {ann: 4/h, eve: unlimited}, exempt: [bob, 10.0.0.0/8]}
  - {name: tenant, key: tenant, match: {paths: /tenant}, limits: 6/h, cost: 2}`)
	s.admits(1, "GET /api")
	s.admits(0, "GET /api", "X-API-Key: invented")
	s.admits(2, "GET /api", asAnn)
	s.admits(0, "GET /api", asAnn, "Peer: 198.51.100.1")
	s.admits(3, "GET /api", asBob)
	s.unlimited("GET /api", asEve)

	s.admits(4, "GET /special", asAnn)
	s.unlimited("GET /special", asEve)
	s.unlimited("GET /special", asBob)
	s.unlimited("GET /special", "Peer: 10.1.2.3")
	s.admits(1, "GET /special")

	s.expect(200, "GET /tenant", asAnn)
	s.admits(2, "GET /tenant", asBob)
}

func TestAnUnlistedPlanGetsTheDefaultPlan(t *testing.T) {
	s := newSite(t, `
clients: {default_plan: basic, headers: {from: 192.0.2.1, id: X-Id, plan: X-Plan}}
rules: [{name: api, key: client, plans: {top: unlimited, basic: 2/h}}]`)
	s.admits(2, "GET /", "X-Id: ann", "X-Plan: gold")
	s.unlimited("GET /", "X-Id: ann", "X-Plan: top")
	s.admits(2, "GET /", "X-Id: ann", "X-Plan: top", "Peer: 198.51.100.1")
}

func TestShadowRulesAreNeverSeen(t *testing.T) {
	s := newSite(t, `
rules:
  - {name: trial, shadow: true, limits: 3/h}
  - {name: fields, shadow: true, key: "json:id", limits: 1/h}
  - {name: real, match: {paths: /real}, limits: 1/h}`)
	s.admits(1, "GET /real")
	usage, _, _ := s.Current().Usage(t.Context(), "trial", rules.Key{"": "192.0.2.1"}, "")
	if *usage[0].Remaining != 2 {
		t.Errorf("the shadow rule has %d left: it should count only the admitted request", *usage[0].Remaining)
	}
	s.unlimited("GET /")
	const repeated = `{"id":1,"id":2}`
	if got := s.expect(200, "POST / "+repeated).Body.String(); got != repeated {
		t.Errorf("the API got %q", got)
	}
}

func TestInstanceRulesComeFirstAndCountRefusals(t *testing.T) {
	s := newSite(t, listedClients+`  unknown: reject
skip: {paths: /healthz}
rules: [{name: api, key: client, limits: 1/h}, {name: flood, scope: instance, limits: 4/h}]`)
	s.shows(s.expect(401, "GET /"), "WWW-Authenticate: Bearer", "X-RateLimit-Remaining: 3")
	s.shows(s.expect(200, "GET /", asAnn), `RateLimit-Policy: "flood-3600s";q=4;w=3600, "api-3600s";q=1;w=3600`)
	s.shows(s.expect(429, "GET /", asAnn), "X-RateLimit-Limit: 1")
	s.expect(401, "GET /healthz;x")
	s.shows(s.expect(429, "GET /"), "X-RateLimit-Limit: 4")
	s.unlimited("GET /healthz")
}

func TestCountingByStatus(t *testing.T) {
	s := newSite(t, `rules: [{name: failures, count: {status: [401, 5xx]}, limits: 2/h}, {name: all, limits: 100/h}]`)
	for range 10 {
		s.expect(200, "POST /")
	}
	s.expect(404, "POST /", "X-Status: 404")
	s.expect(503, "POST /", "X-Status: 503")
	s.admits(1, "POST /", "X-Status: 401")
	if usage, _, _ := s.Current().Usage(t.Context(), "all", rules.Key{"": "192.0.2.1"}, ""); *usage[0].Remaining != 87 {
		t.Errorf("the other rule has %d left, want 87", *usage[0].Remaining)
	}
}

func TestHangingUpDoesNotDodgeACountedStatus(t *testing.T) {
	s := newSite(t, `rules: [{name: failures, count: {status: 401}, limits: 1/h}]`)
	ctx, hangUp := context.WithCancel(t.Context())
	httpdoor.Handler(s.Enforcer, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		hangUp()
		w.WriteHeader(http.StatusBadGateway)
	})).ServeHTTP(httptest.NewRecorder(), newRequest("POST /").WithContext(ctx))
	s.admits(0, "POST /")
}

func TestSlotsAreFreedHoweverARequestEnds(t *testing.T) {
	for _, scope := range []string{"shared", "instance"} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, fmt.Sprintf(`rules: [{name: streams, scope: %s, limits: [{concurrent: 30}]}]`, scope))
			stream := httpdoor.Handler(s.Enforcer, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if <-r.Context().Done(); r.URL.Path == "/abort" {
					panic(http.ErrAbortHandler)
				}
			}))
			for _, line := range []string{"GET /cancel", "GET /abort", "GET /cancel"} {
				ctx, cancel := context.WithCancel(t.Context())
				for i := range 30 {
					if i == 29 {
						synctest.Wait()
						s.expect(200, "GET /")
					}
					go func() {
						defer func() { _ = recover() }()
						stream.ServeHTTP(httptest.NewRecorder(), newRequest(line).WithContext(ctx))
					}()
				}
				synctest.Wait()
				s.expect(429, "GET /")
				cancel()
				synctest.Wait()
			}
		})
	}
}

func TestALeakyBucketHoldsRequests(t *testing.T) {
	for _, scope := range []string{"shared", "instance"} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, fmt.Sprintf(`rules: [{name: pace, scope: %s, limits: [{rate: 2/s, algorithm: leaky-bucket}]}]`, scope))
			start := time.Now()
			for range 3 {
				if got := s.expect(200, "POST / body").Body.String(); got != "body" {
					t.Errorf("the API got %q", got)
				}
			}
			if took := time.Since(start); took != time.Second {
				t.Errorf("three requests took %v", took)
			}
		})
	}
}

// twoQueues meet for ann, through her override, and for a path with two readings.
const twoQueues = listedClients + `
rules:
  - {name: a, match: {paths: "/a/{x}"}, limits: {rate: 2/h, algorithm: leaky-bucket}}
  - {name: b, match: {paths: /a/b}, limits: 9/h, overrides: {ann: {rate: 1/h, algorithm: leaky-bucket}}}
  - {name: c, match: {paths: "/{x}"}, limits: {rate: 1/h, algorithm: leaky-bucket}}
`

func TestARequestThatMeetsTwoQueuesPassesOnlyAtItsTurnInBoth(t *testing.T) {
	for _, request := range [][]string{{"GET /a/b", asAnn}, {"GET /a%2Fc"}} {
		synctest.Test(t, func(t *testing.T) {
			s, start := newSite(t, twoQueues), time.Now()
			s.expect(200, request[0], request[1:]...)
			s.shows(s.expect(429, request[0], request[1:]...), "Retry-After: 3600")
			time.Sleep(time.Hour - time.Second)
			s.shows(s.expect(429, request[0], request[1:]...), "Retry-After: 1")
			time.Sleep(time.Second)
			s.expect(200, request[0], request[1:]...)
			if took := time.Since(start); took != time.Hour {
				t.Errorf("%v: held for %v", request, took-time.Hour)
			}
		})
	}
}

func TestDescribedRequestsShareTheCount(t *testing.T) {
	s := newSite(t, listedClients+`rules: [{name: api, key: client, limits: 10/h}, {name: flood, scope: instance, limits: 3/h}]`)
	request := httpdoor.Describe(s.Current(), newRequest("GET /", asAnn))
	request.PassedOn, request.Cost = false, &rules.Cost{Requests: new(int64(4))}
	for _, step := range []struct {
		mode rules.Mode
		left int64
	}{{rules.Peek, 10}, {rules.Spend, 6}, {rules.AfterTheFact, 2}} {
		request.Mode = step.mode
		a := s.Current().Admit(t.Context(), &request)
		if a.Refusal != nil || a.Shared.Decision.Items[0].Remaining != step.left {
			t.Fatalf("mode %d: %+v, %+v", step.mode, a.Refusal, a.Shared.Decision)
		}
		a.Finish(t.Context(), 0)
	}
	s.admits(2, "GET /", asAnn)
}

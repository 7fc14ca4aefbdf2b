package rules_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

func TestInstancesShareAllButInstanceRules(t *testing.T) {
	policy := fmt.Sprintf(`
store: {url: %q, timeout: 1m, on_failure: closed}
rules:
  - {name: api, match: {paths: /api}, limits: 5/h}
  - {name: failures, match: {paths: /login}, count: {status: 401}, limits: 2/h}
  - {name: flood, scope: instance, match: {paths: /flood}, limits: 2/h}`, redistest.Start(t).URL())
	sites := []*site{newSite(t, policy), newSite(t, policy), newSite(t, policy)}
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for i := range 10 {
		wg.Go(func() {
			if sites[i%3].send("GET /api").Code == 200 {
				admitted.Add(1)
			}
		})
	}
	if wg.Wait(); admitted.Load() != 5 {
		t.Errorf("admitted %d of 10, want 5", admitted.Load())
	}
	for _, s := range sites {
		s.admits(2, "GET /flood")
		s.expect(200, "POST /login")
	}
	sites[0].admits(2, "POST /login", "X-Status: 401")
	sites[1].expect(429, "POST /login")

	sites[0].expect(429, "GET /api")
	sites[0].reload(strings.Replace(policy, "5/h", "7/h", 1))
	sites[0].admits(2, "GET /api")
}

func TestTwoQueuesInRedis(t *testing.T) {
	s := newSite(t, fmt.Sprintf("store: {url: %q, timeout: 1m, on_failure: closed}", redistest.Start(t).URL())+twoQueues)
	s.expect(200, "GET /a/b", asAnn)
	s.expect(429, "GET /a/b", asAnn)
}

func TestEachRuleHasItsFailureMode(t *testing.T) {
	redis := redistest.Start(t)
	s := newSite(t, fmt.Sprintf(`
store: {url: %q, instances: 3}
rules:
  - {name: local, match: {paths: [/local, /both]}, limits: 10/h}
  - {name: open, match: {paths: /open}, on_failure: open, limits: 1/h}
  - {name: closed, match: {paths: [/closed, /both]}, on_failure: closed, limits: 1/h}
  - {name: flood, scope: instance, match: {paths: /flood}, limits: 6/h}`, redis.URL()))
	redis.Kill()
	s.unlimited("GET /open")
	for _, line := range []string{"GET /closed", "GET /both"} {
		if body := s.expect(503, line).Body.String(); !strings.Contains(body, "RATE_LIMITER_UNAVAILABLE") {
			t.Errorf("%s: %s", line, body)
		}
	}
	s.admits(4, "GET /local")
	s.admits(6, "GET /flood")
	s.expect(200, "GET /.well-known/rate-limits")
	if _, _, p := s.Current().Usage(t.Context(), "closed", rules.Key{"": "192.0.2.1"}, ""); p == nil || p.Status != 503 {
		t.Errorf("usage during the outage: %+v", p)
	}
}

func TestADataDirectoryKeepsInstanceRulesButNotAnOutage(t *testing.T) {
	redis := redistest.Start(t)
	policy := fmt.Sprintf(`
store: {url: %q, instances: 2}
data_dir: %q
rules:
  - {name: api, match: {paths: /api}, limits: [{rate: 10/d, burst: 10}]}
  - {name: flood, scope: instance, match: {paths: /flood}, limits: [{rate: 3/d, burst: 3}]}`, redis.URL(), t.TempDir())
	redis.Kill()
	before := newSite(t, policy)
	before.admits(5, "GET /api")
	before.admits(3, "GET /flood")
	assert.NoError(t, before.Close())

	after := newSite(t, policy)
	after.admits(5, "GET /api")
	after.expect(429, "GET /flood")
}

func TestASpentShareIsNotARulesOwnRefusal(t *testing.T) {
	redis := redistest.Start(t)
	s := newSite(t, fmt.Sprintf(`
store: {url: %q, timeout: 1m, instances: 2}
rules:
  - {name: quota, key: host, limits: [{rate: 4/d, burst: 4}], refusal: {status: 402, code: QUOTA_SPENT}}`, redis.URL()))
	for range 4 {
		s.expect(200, "GET http://spent.test/")
	}
	redis.Kill()
	s.expect(402, "GET http://spent.test/")
	s.admits(2, "GET http://fresh.test/")
	s.shows(s.expect(429, "GET http://fresh.test/"), "Retry-After: 10")
}

package decide_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/server"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// The day is never near the present one, so that no test sees a quota renewed.
func distantDay() int { return (time.Now().UTC().Day()+10)%27 + 2 }

func (r reply) renewsOn(day int) reply {
	r.t.Helper()
	reset := assert.Must(strconv.ParseInt(r.header.Get("X-RateLimit-Reset"), 10, 64))
	assert.Equal(r.t, "the day of the reset", time.Unix(reset, 0).UTC().Day(), day)
	return r
}

func TestEveryDoorHasTheBillingDayAndTheRulesRefusal(t *testing.T) {
	day := distantDay()
	s := start(t, listeners+"listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0'}\nupstream: http://"+application(t)+`
clients: {list: [{id: acme, api_key: k, tenant: corp, billing_day: `+strconv.Itoa(day)+`}]}
rules:
  - name: quota
    match: {paths: /api/q}
    key: tenant
    limits: [{rate: 1/month, renews: billing-day}]
    refusal: {status: 402, code: QUOTA_SPENT}
  - {name: busy, match: {paths: /busy}, limits: 0/s, refusal: {status: 503}}`)
	nginx := s.edge("nginx", "nginx/nginx.conf")
	reset := func() {
		send(t, "POST", s.URL(server.Admin)+"/v1/reset", `{"rule":"quota","key":"corp"}`, "Content-Type", "application/json").is(200, `"used":0`)
	}

	for _, ask := range []func() reply{
		func() reply { return send(t, "GET", s.URL(server.Gateway)+"/api/q", "", "X-API-Key", "k") },
		func() reply { return send(t, "GET", nginx+"/api/q", "", "X-API-Key", "k") },
		func() reply { return s.forward("/v1/forward-auth", "/api/q", "203.0.113.7", "X-API-Key", "k") },
		func() reply { return s.check(`{"path":"/api/q","headers":{"X-API-Key":"k"}}`) },
		func() reply { return s.check(`{"rule":"quota","key":"corp"}`) },
	} {
		ask().is(200).renewsOn(day)
		ask().is(402, `"code":"QUOTA_SPENT"`, `"rule":"quota"`).renewsOn(day)
		send(t, "GET", s.URL(server.Admin)+"/v1/usage?rule=quota&key=corp", "").is(200, `"used":1`)
		reset()
	}

	descriptor := entries(-1, "path", "/api/q", "x-api-key", "k")
	s.envoy("OK: OK 0", 0, descriptor)
	refused := s.envoy("OVER_LIMIT: OVER_LIMIT 0", 0, descriptor)
	assert.Equal(t, "Envoy's body has the code", strings.Contains(string(refused.GetRawBody()), "QUOTA_SPENT"), true)
	s.check(`{"rule":"quota","key":"corp"}`).is(402).renewsOn(day)
	// A 503 of a rule's own is no failure, which Envoy might let through.
	s.envoy("OVER_LIMIT: OVER_LIMIT 0", 0, entries(-1, "path", "/busy"))

	s.check(`{"rule":"quota","key":"unlisted","billing_day":9}`).is(200).renewsOn(9)
	s.check(`{"rule":"quota","key":"unlisted","billing_day":32}`).is(400, "from 1 to 31")
}

func TestAReportFollowsTheBillingDayOfAListedClientOrACheck(t *testing.T) {
	day := distantDay()
	s := start(t, listeners+fmt.Sprintf(`admin: {listen: '127.0.0.1:0'}
data_dir: %q
clients: {list: [{id: acme, api_key: k, billing_day: %d}]}
rules: [{name: quota, key: client, limits: [{rate: 9/month, renews: billing-day}]}]`, t.TempDir(), day))

	// The list outranks what a request showed.
	s.check(`{"rule":"quota","key":"acme","billing_day":1}`).is(200)
	admitted := s.check(fmt.Sprintf(`{"rule":"quota","key":"unlisted","billing_day":%d}`, day)).is(200)
	periodEnd := `"to":` + admitted.header.Get("X-RateLimit-Reset")
	for _, client := range []string{"acme", "unlisted"} {
		testprog.Eventually(t, "the period of "+client, func() bool {
			report := send(t, "GET", s.URL(server.Admin)+"/v1/report?period=current&client="+client, "").is(200)
			return strings.Contains(gjson.Get(report.body, "rows.0").Raw, periodEnd)
		})
	}
}

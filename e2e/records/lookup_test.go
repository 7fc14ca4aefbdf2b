package records_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/admin"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/postgrestest"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const lookupPolicy = `
store: {url: %q, timeout: 10s}
database: %q
clients:
  lookup: {url: %q, ttl: 1h, timeout: 1m}
rules:
  - {name: api, match: {paths: [/api]}, key: client, plans: {anonymous: [1/10h], pro: [3/10h], top: [9/10h]}}
  - {name: pair, match: {paths: [/pair]}, key: [client, "query:token"], limits: [1/10h]}
`

func (i *instance) customer(id string) (c admin.Customer) {
	status, body := fetch(i.t, i.admin+"/v1/clients/"+id, "")
	assert.Equal(i.t, "status of "+body, status, http.StatusOK)
	assert.NoError(i.t, json.Unmarshal([]byte(body), &c))
	return c
}

func TestOneInstanceLooksUpAClientThatAnotherSaw(t *testing.T) {
	t.Parallel()
	var plan atomic.Value
	plan.Store("pro")
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"id":"acme","plan":%q,"tenant":"big","billing_day":17}`, plan.Load())
	}))
	t.Cleanup(application.Close)
	postgres, redis := postgrestest.Start(t), redistest.Start(t)
	policy := writePolicy(t, startAPI(t), fmt.Sprintf(lookupPolicy, redis.URL(), postgres.NewDatabase(t), application.URL))
	front, desk := serve(t, policy), serve(t, policy)

	front.send(3, "/api", "acme-key")
	front.send(1, "/pair?token=a-secret", "acme-key")
	front.send(1, "/pair", "acme-key")
	_, refusal := fetch(t, front.gateway+"/api", "acme-key")
	var c admin.Customer
	testprog.Eventually(t, "the other instance to know the client", func() bool {
		c = desk.customer("acme")
		return len(c.Rules) == 3 && len(c.Refusals) == 1
	})
	assert.Equal(t, "profile", fmt.Sprintf("%s %s %s %d %v", c.Plan, c.PlanSource, c.Tenant, c.BillingDay, c.Missing), "pro seen big 17 []")
	assert.Equal(t, "used", *c.Rules[0].Limits[0].Used, 3)
	assert.Equal(t, "why the key with a secret has no figures", strings.Contains(c.Rules[2].Missing, "credential"), true)
	assert.Equal(t, "keys on the instance that saw them", len(front.customer("acme").Rules), 3)

	var body struct {
		Error struct {
			RequestID string `json:"request_id"`
		} `json:"error"`
	}
	assert.NoError(t, json.Unmarshal([]byte(refusal), &body))
	t.Log(desk.mustOperate("lookup "+body.Error.RequestID, "pro, as last seen"))
	desk.mustOperate("reset pair client=acme", "Rule pair, reset across all instances")
	desk.mustOperate("reset api acne", "nothing to reset")
	testprog.Eventually(t, "the reset to hold", func() bool { return front.statusOf("/pair", "acme-key") == http.StatusOK })

	plan.Store("top")
	desk.mustOperate("purge acme", "other instances")
	testprog.Eventually(t, "the new plan to show", func() bool {
		front.send(1, "/other", "acme-key")
		return desk.customer("acme").Plan == "top"
	})

	redis.Kill()
	c = desk.customer("acme")
	assert.Equal(t, "without Redis", fmt.Sprintf("%s %s %t", c.Plan, c.Missing[0].Part, c.Rules[0].Shared), "top usage false")
	assert.Equal(t, "refusals show without Redis", len(c.Refusals) > 0, true)
	postgres.Stop()
	assert.Equal(t, "plan where the client was seen", front.customer("acme").Plan, "top")
	t.Log(desk.mustOperate("lookup acme --as client", "Missing from profile"))
	assert.Equal(t, "plan elsewhere", desk.customer("acme").PlanSource, "unknown")
}

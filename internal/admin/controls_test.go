package admin

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/testkit/assert"
)

const controlledPolicy = `
upstream: http://127.0.0.1:1
trusted_proxies: [10.9.0.0/16]
clients:
  list:
    - {id: acme, api_key: acme-secret-key, plan: pro, tenant: big}
    - {id: initech, api_key: initech-secret-key, plan: free}
rules:
  - name: api
    match: {paths: [/api]}
    key: client
    plans:
      anonymous: [1/h]
      free: unlimited
      pro: [{rate: 2/h, algorithm: sliding-log}]
  - {name: quota, match: {paths: [/quota]}, key: client, limits: [3/d], exempt: [initech]}
  - {name: two, match: {paths: [/two]}, key: client, limits: [3/d, 10/month]}
  - {name: team, match: {paths: [/team]}, key: [client, "header:X-Team"], limits: [1/h]}
`

// withControls runs a test on a fake clock.
func withControls(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, openAdmin+controlledPolicy)) })
}

func (g *rig) post(body string, headers ...string) *httptest.ResponseRecorder {
	return serve(g.admin, "POST", "/v1/controls", strings.NewReader(body), headers...)
}

func (g *rig) control(body string, headers ...string) ChangedControl {
	g.t.Helper()
	w := g.post(body, headers...)
	var made ChangedControl
	if err := json.Unmarshal(w.Body.Bytes(), &made); err != nil || w.Code != http.StatusCreated {
		g.t.Fatalf("%s: %d %s", body, w.Code, w.Body)
	}
	return made
}

// admits checks that exactly n more requests pass.
func (g *rig) admits(n int, path string, headers ...string) {
	g.t.Helper()
	passed := 0
	for passed <= n && g.send(1, path, headers...) == http.StatusOK {
		passed++
	}
	if passed != n {
		g.t.Errorf("%s %v: %d passed, want %d", path, headers, passed, n)
	}
}

func (g *rig) states(query string, headers ...string) string {
	g.t.Helper()
	var states []string
	for _, c := range decode[ControlList](g.t, g.get("/v1/controls"+query, headers...)).Controls {
		states = append(states, string(c.Kind)+" "+c.State)
	}
	return strings.Join(states, ", ")
}

func TestAnOverrideKeepsUsageAndOptionsAndEndsByItself(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		g.admits(2, "/api", acme)
		made := g.control(`{"kind":"override","rule":"api","key":"acme","limits":["5/h"],"for":"10m"}`)
		assert.Equal(t, "ends", *made.Ends, time.Now().Add(10*time.Minute).Unix())
		assert.Equal(t, "durable", made.Durable, false)
		g.admits(3, "/api", acme)
		g.admits(1, "/api")
		assert.Equal(t, "the header", serve(g.gateway, "GET", "/api", nil, acme).Header().Get("X-RateLimit-Limit"), "5")
		if own := serve(g.gateway, "GET", "/.well-known/rate-limits", nil, acme).Body.String(); !strings.Contains(own, `"limit":5,`) {
			t.Errorf("the client reads %s", own)
		}

		time.Sleep(10 * time.Minute)
		assert.Equal(t, "the header afterwards", serve(g.gateway, "GET", "/api", nil, acme).Header().Get("X-RateLimit-Limit"), "2")
		assert.Equal(t, "in force", g.states(""), "")
		assert.Equal(t, "history", g.states("?all=true"), "override ended")
	})
}

func TestTheNewestOverrideWinsUntilItIsRevoked(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		first := g.control(`{"kind":"override","rule":"api","key":"initech","limits":["2/10h"]}`)
		if !strings.Contains(first.Remarks[0], "starts empty") || first.Ends != nil {
			t.Errorf("got %+v", first)
		}
		g.admits(2, "/api", initech)
		second := g.control(`{"kind":"override","rule":"api","key":"initech","limits":["unlimited"]}`)
		assert.Equal(t, "both", g.states(""), "override active, override idle")
		assert.Equal(t, "unlimited", g.send(20, "/api", initech), http.StatusOK)

		revoke := func(id string) int { return serve(g.admin, "DELETE", "/v1/controls/"+id, nil).Code }
		assert.Equal(t, "revoking", revoke(second.ID), http.StatusOK)
		g.admits(0, "/api", initech)
		assert.Equal(t, "revoking again", revoke(second.ID), http.StatusConflict)
		assert.Equal(t, "revoking nothing", revoke("nothing"), http.StatusNotFound)

		g.reset(`{"rule":"api","key":"initech"}`)
		g.admits(2, "/api", initech)
		assert.Equal(t, "history", g.states("?all=true&client=initech"), "reset done, override revoked, override active")
	})
}

func TestGrantsAddUpAndLeaveNoDebt(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		time.Sleep(5 * time.Hour)
		made := g.control(`{"kind":"grant","rule":"quota","key":"acme","amount":2}`)
		assert.Equal(t, "ends", *made.Ends, time.Now().Add(19*time.Hour).Unix())
		g.admits(5, "/quota", acme)
		assert.Equal(t, "the second ends", *g.control(`{"kind":"grant","rule":"quota","key":"acme","amount":4}`).Ends, *made.Ends)
		g.admits(4, "/quota", acme)
		time.Sleep(19 * time.Hour)
		g.admits(3, "/quota", acme)

		g.control(`{"kind":"grant","rule":"two","key":"acme","amount":50,"limit":"86400s"}`)
		g.admits(10, "/two", acme)
	})
}

func TestABlockTurnsAwayOnlyWhomItNames(t *testing.T) {
	for subject, blocked := range map[string][]string{
		`"client":"acme"`:            {acme},
		`"tenant":"big"`:             {acme},
		`"address":"203.0.113.0/24"`: {"From: 10.9.0.1", "X-Forwarded-For: 203.0.113.7"},
		`"address":"2001:db8::1"`:    {"From: [2001:db8::2]"},
	} {
		withControls(t, func(t *testing.T, g *rig) {
			g.control(`{"kind":"block","for":"1h",` + subject + `}`)
			w := serve(g.gateway, "GET", "/other", nil, blocked...)
			if w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), `"code":"BLOCKED"`) {
				t.Errorf("%s: got %d %s", subject, w.Code, w.Body)
			}
			assert.Equal(t, subject+": another caller", g.send(1, "/other", initech), http.StatusOK)
			time.Sleep(time.Hour)
			assert.Equal(t, subject+": afterwards", g.send(1, "/other", blocked...), http.StatusOK)
		})
	}
}

func TestAWideBlockOutlastsANarrowOne(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		g.control(`{"kind":"block","address":"203.0.0.0/16"}`)
		g.control(`{"kind":"block","address":"203.0.113.7","for":"1m"}`)
		time.Sleep(time.Minute)
		assert.Equal(t, "the status", g.send(1, "/other", "From: 203.0.113.7"), http.StatusForbidden)
	})
}

func TestAControlThatDoesNotFitSaysWhatToWriteAndChangesNothing(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		for body, want := range map[string]string{
			`{"kind":"boost"}`: `\"override\", \"grant\" or \"block\"`,
			`{"kind":"override","rule":"apis","key":"acme","limits":["5/h"]}`:            "no rule",
			`{"kind":"override","rule":"team","key":"acme","limits":["5/h"]}`:            "client, header:X-Team",
			`{"kind":"override","rule":"api","key":"acne","limits":["5/h"]}`:             "lists no client",
			`{"kind":"override","rule":"api","key":"acme-secret-key","limits":["5/h"]}`:  "That is an API key",
			`{"kind":"override","rule":"api","key":"acme","limits":["fast"]}`:            "such as 100/m",
			`{"kind":"override","rule":"api","key":"acme","limits":["5/h","6/h"]}`:       "both called",
			`{"kind":"override","rule":"api","key":"acme","limits":["burst=5/h"]}`:       "3600s",
			`{"kind":"override","rule":"api","key":"acme","limits":["5 tokens/h"]}`:      "does not count tokens",
			`{"kind":"override","rule":"api","key":"acme"}`:                              "600/m",
			`{"kind":"override","rule":"api","key":"acme","limits":["5/h"],"for":"-1h"}`: "such as 30m",
			`{"kind":"grant","rule":"api","key":"acme","amount":5}`:                      "no fixed window",
			`{"kind":"grant","rule":"two","key":"acme","amount":5}`:                      "month",
			`{"kind":"grant","rule":"quota","key":"acme","amount":-5}`:                   "from 1 to",
			`{"kind":"grant","rule":"quota","key":"acme","amount":5,"for":"1h"}`:         "ends with its window",
			`{"kind":"grant","rule":"quota","key":"initech","amount":5}`:                 "exempts",
			`{"kind":"block"}`: "exactly one",
			`{"kind":"block","client":"acme","tenant":"big"}`:      "exactly one",
			`{"kind":"block","client":"acme-secret-key"}`:          "That is an API key",
			`{"kind":"block","tenant":"bog"}`:                      "No client in the policy",
			`{"kind":"block","address":"203.0.113"}`:               "10.0.0.0/8",
			`{"kind":"block","address":"0.0.0.0/0"}`:               "every address",
			`{"kind":"block","address":"::/0"}`:                    "every address",
			`{"kind":"block","address":"::ffff:0.0.0.0/96"}`:       "every address",
			`{"kind":"block","address":"10.0.0.0/8"}`:              "trusted proxy 10.9.0.0/16",
			`{"kind":"block","client":"acme","for":"a long time"}`: "such as 30m",
		} {
			if w := g.post(body); w.Code/100 != 4 || !strings.Contains(w.Body.String(), want) {
				t.Errorf("%s: got %d %s, want %q", body, w.Code, w.Body, want)
			}
		}
		assert.Equal(t, "history", g.states("?all=true"), "")
	})
}

func TestAFormSentTwiceMakesOneControl(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		const grant, once = `{"kind":"grant","rule":"quota","key":"acme","amount":2}`, "Idempotency-Key: form-1"
		assert.Equal(t, "the second id", g.control(grant, once).ID, g.control(grant, once).ID)
		g.admits(5, "/quota", acme)
		assert.Equal(t, "another control", g.post(`{"kind":"block","client":"acme"}`, once).Code, http.StatusUnprocessableEntity)
	})
}

func TestAPartFromTheRequestIsKeptOnlyAsADigest(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		g.control(`{"kind":"override","rule":"team","key":{"client":"acme","header:x-team":"team-secret"},"limits":["3/h"]}`)
		g.admits(3, "/team", acme, "X-Team: team-secret")
		g.admits(1, "/team", acme, "X-Team: other")
		shown := g.get("/v1/controls?all=true").Body.String() + g.logged()
		if strings.Contains(shown, "team-secret") || !strings.Contains(shown, "header:X-Team=digest:") {
			t.Errorf("got %s", shown)
		}
	})
}

func TestAControlIsIdleWhileItsRuleIsGone(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		reload := func(old, changed string) {
			assert.NoError(t, g.enforcer.Reload(func() (*config.Policy, error) {
				return config.Parse("policy.yaml", []byte(openAdmin+strings.Replace(controlledPolicy, old, changed, 1)), config.Options{})
			}))
		}
		g.control(`{"kind":"grant","rule":"quota","key":"acme","amount":2}`)
		for old, changed := range map[string]string{"name: quota": "name: renamed", "key: client, limits: [3/d]": "key: tenant, limits: [3/d]", "[3/d]": "[3/h]"} {
			reload(old, changed)
			assert.Equal(t, changed, g.states(""), "grant idle")
		}
		reload("[3/d]", "[10/d]")
		assert.Equal(t, "back again", g.states(""), "grant active")
		g.admits(12, "/quota", acme)
	})
}

func TestEachRoleMayDoOnlyItsPart(t *testing.T) {
	g := newRig(t, `
admin:
  listen: 127.0.0.1:9090
  token: admin-secret-token
  tokens:
    - {name: prometheus, token: metrics-secret, role: metrics}
    - {name: finance, token: read-secret, role: read}
    - {name: support, token: write-secret, role: write}`+controlledPolicy)
	for token, want := range map[string][5]int{
		"wrong":              {401, 401, 401, 401, 401},
		"metrics-secret":     {200, 403, 403, 403, 403},
		"read-secret":        {200, 200, 403, 403, 403},
		"write-secret":       {200, 200, 200, 201, 404},
		"admin-secret-token": {200, 200, 200, 201, 404},
	} {
		as := "Authorization: Bearer " + token
		assert.Equal(t, token, [5]int{
			g.get("/metrics", as).Code,
			g.get("/v1/policy", as).Code,
			g.reset(`{"rule":"api","key":"acme","note":"by `+token[:5]+`"}`, as).Code,
			g.post(`{"kind":"block","client":"acme","note":"by `+token[:5]+`"}`, as).Code,
			serve(g.admin, "DELETE", "/v1/controls/nothing", nil, as).Code,
		}, want)
	}
	history := decode[ControlList](t, g.get("/v1/controls?all=true", adminToken)).Controls
	assert.Equal(t, "changes", len(history), 4)
	for _, c := range history {
		assert.Equal(t, "who", c.By, map[string]string{"by write": "support", "by admin": "admin"}[c.Note])
	}
	if policy := g.get("/v1/policy", adminToken).Body.String(); strings.Contains(policy, "-secret") {
		t.Errorf("the policy shows a token: %s", policy)
	}
}

func TestAListGoesOnWhereItStopped(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		for _, address := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"} {
			g.control(`{"kind":"block","address":"` + address + `"}`)
		}
		for _, all := range []string{"true", "false"} {
			first := decode[ControlList](t, g.get("/v1/controls?n=2&all="+all))
			assert.Equal(t, "next", first.Next, 2)
			rest := decode[ControlList](t, g.get("/v1/controls?n=2&before=2&all="+all))
			if len(rest.Controls) != 1 || rest.Controls[0].Address != "192.0.2.1/32" || rest.Next != 0 {
				t.Errorf("all=%s: got %+v", all, rest)
			}
		}
	})
}

func TestAControlThatMayStopNobodySaysSo(t *testing.T) {
	g := newRig(t, openAdmin+`
upstream: http://127.0.0.1:1
clients:
  list: [{id: 10.9.8.7, api_key: odd-secret-key, tenant: big}]
  headers: {from: [10.1.0.0/24], id: X-User-Id}
rules:
  - {name: quota, key: client, limits: [{rate: 9/month, renews: billing-day}]}
  - {name: team, key: "header:X-Team", limits: [9/h]}`)
	for body, want := range map[string]string{
		`{"kind":"block","client":"nobody"}`:                      "Check the spelling",
		`{"kind":"block","tenant":"nobody"}`:                      "Check the spelling",
		`{"kind":"block","address":"10.9.8.7"}`:                   "--client",
		`{"kind":"grant","rule":"quota","key":"new","amount":10}`: "billing day is not known",
	} {
		if remarks := strings.Join(g.control(body).Remarks, " "); !strings.Contains(remarks, want) {
			t.Errorf("%s: got %q, want %q", body, remarks, want)
		}
	}
	for body, want := range map[string]string{
		`{"kind":"block","client":"big"}`:                                                "is a tenant",
		`{"kind":"override","rule":"quota","key":"203.0.113.0/24","limits":["9/h"]}`:     "is a range",
		`{"kind":"override","rule":"quota","key":"tenant=big","limits":["9/h"]}`:         "name alone",
		`{"kind":"override","rule":"team","key":"digest:2e0fabdaab2f","limits":["9/h"]}`: "cannot be turned back",
		`{"kind":"override","rule":"nope","key":"new","limits":["9/h"]}`:                 "quota, team",
	} {
		if w := g.post(body); w.Code/100 != 4 || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: got %d %s, want %q", body, w.Code, w.Body, want)
		}
	}
}

func TestTheHistorySaysWhetherAResetClearedAnything(t *testing.T) {
	withControls(t, func(t *testing.T, g *rig) {
		g.send(1, "/quota", acme)
		g.reset(`{"rule":"quota","key":"acme"}`)
		g.reset(`{"rule":"quota","key":"acme"}`)
		history := decode[ControlList](t, g.get("/v1/controls?kind=reset")).Controls
		assert.Equal(t, "the first", *history[1].Cleared, true)
		assert.Equal(t, "the second", *history[0].Cleared, false)
	})
}

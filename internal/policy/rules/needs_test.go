package rules_test

import (
	"testing"

	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestUsesEveryHeaderThatThePolicyNames(t *testing.T) {
	g := newSite(t, `
client_ip_header: cf-connecting-ip
trusted_proxies: [10.0.0.1]
skip: {headers: {X-Skip: ["1"]}}
clients:
  api_key_from: [bearer, "header:X-Key"]
  headers: {from: [10.0.0.1], id: X-Id}
  forward: {plan: X_Plan}
rules:
  - {name: a, match: {except: {headers: {X-Except: ["*"]}}}, key: ["header:x-team", "cookie:s"], limits: [1/s]}
`).Current()
	for _, name := range []string{
		"Cf-Connecting-Ip", "X-Skip", "Authorization", "X-Key", "X-Id", "X_id", "X-Plan", "X-Except", "X-Team", "Cookie", "Origin",
	} {
		assert.Equal(t, name, g.UsesHeader(name), true)
	}
	assert.Equal(t, "Accept", g.UsesHeader("Accept"), false)
}

func TestNeedsTheBodyOnlyWhereARuleReadsIt(t *testing.T) {
	g := newSite(t, `
rules:
  - {name: all, limits: [1/s]}
  - {name: login, match: {paths: [/login]}, key: "json:email", limits: [1/s]}
  - {name: signup, match: {paths: [/signup]}, key: "form:email", limits: [1/s]}
  - {name: tokens, match: {paths: ["/v1/*"], models: ["large-*"]}, limits: [{rate: 100/m, unit: tokens}]}
`).Current()
	for path, want := range map[string]bool{"/": false, "/login": true, "//LOGIN/": true, "/signup": true, "/v1/messages": true} {
		assert.Equal(t, path, g.NeedsBody(&rules.Request{Method: "POST", Path: path}), want)
	}
}

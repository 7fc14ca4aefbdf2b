package decide_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/server"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const shop = listeners + `
trusted_proxies: [10.0.0.0/8]
clients:
  list: [{id: acme, api_key: acme-key, plan: pro}]
  forward: {id: X-Client-Id}
rules:
  - name: api
    match: {paths: [/api/*]}
    key: client
    plans: {anonymous: [3/h], pro: [100/h]}
  - name: login
    match: {methods: [POST], paths: [/login]}
    limits: [1/h]
  - name: paced
    match: {paths: [/paced]}
    limits: [{rate: 1/h, algorithm: leaky-bucket}]
  - name: chat
    match: {paths: [/v1/*]}
    key: [client, model]
    limits: [10/h, {rate: 1000/366d, unit: tokens, algorithm: sliding-log}]
`

func TestANamedCheckAndADescribedOneSpendOneQuota(t *testing.T) {
	s := start(t, shop)
	s.check(`{"rule":"api","key":"203.0.113.7"}`).is(200, `{"allowed":true,"limit":3,"remaining":2,"reset":`).left("2")
	s.check(`{"path":"/API/x/?q=1","ip":"203.0.113.7:80","peek":true}`).is(200).left("2")
	s.check(`{"path":"/api/x","ip":"10.0.0.1","headers":{"x-forwarded-for":["203.0.113.7"]},"cost":2}`).is(200).left("0")
	s.check(`{"rule":"api","key":"203.0.113.7","peek":true}`).is(429, "RATE_LIMIT_EXCEEDED", `"window":"3600s"`)
	s.check(`{"rule":"api","key":"203.0.113.7","cost":0}`).is(200).left("0")
	s.check(`{"rule":"api","key":"203.0.113.7","cost":4}`).is(413, "COST_EXCEEDS_LIMIT")
	s.check(`{"path":"/api/x","headers":{"X-API-Key":"acme-key"}}`).is(200).left("99")
	s.check(`{"rule":"api","key":"acme"}`).is(200).left("98")
	s.check(`{"rule":"api","key":"new","plan":"pro"}`).is(200).left("99")
	s.check(`{"path":"/free"}`).is(200, `{"allowed":true}`).left("")
}

func TestALeakyBucketGivesTheDelay(t *testing.T) {
	s := start(t, shop)
	s.check(`{"path":"/paced"}`).is(200, `"delay_ms":0`)
	if delay := gjson.Get(s.check(`{"path":"/paced"}`).is(200).body, "delay_ms").Int(); delay < 3_300_000 || delay > 3_600_000 {
		t.Errorf("got %d ms, want about an hour", delay)
	}
	s.check(`{"path":"/paced"}`).is(429)
}

func TestAChargeGoesIntoDebt(t *testing.T) {
	s := start(t, shop)
	s.charge(`{"rule":"api","key":"bob","cost":6}`).is(200, `"remaining":0`)
	if wait := gjson.Get(s.check(`{"rule":"api","key":"bob"}`).is(429).body, "error.retry_after").Int(); wait < 4500 || wait > 4800 {
		t.Errorf("got %d s, want the 80 minutes that 4 requests take", wait)
	}
	const chat = `{"rule":"chat","key":{"client":"acme","model":"m"}`
	s.check(chat + `,"input_tokens":600,"output_tokens":300}`).is(200).left("9")
	s.check(chat+`,"input_tokens":101}`).is(429, `"limit":1000`)
	s.charge(chat + `,"output_tokens":99}`).is(200).left("9")
	s.check(`{"path":"/v1/chat","model":"m","headers":{"Authorization":"Bearer acme-key"}}`).is(200).left("8")
	s.charge(chat + `,"input_tokens":1}`).is(200)
	s.check(chat+`}`).is(429, `"limit":1000`)
}

func TestABadQuestionNamesItsCauseAndChargesNothing(t *testing.T) {
	s := start(t, shop)
	const bob = `{"rule":"api","key":"bob"`
	for body, want := range map[string]string{
		``:                                     "400 empty",
		`{}`:                                   "400 Give either",
		`[]`:                                   "400 not an object",
		bob:                                    "400 malformed",
		bob + `}{}`:                            "400 more after",
		bob + `,"kost":1}`:                     "400 kost",
		bob + `,"cost":-1}`:                    "400 negative",
		bob + `,"cost":1.5}`:                   "400 cost",
		bob + `,"output_tokens":-1}`:           "400 negative",
		bob + `,"plan":"gold"}`:                "400 gold",
		bob + `,"path":"/"}`:                   "400 Give either",
		bob + `}` + strings.Repeat(" ", 70000): "413 64 KiB",
		`{"rule":"nope","key":"bob"}`:          "404 nope",
		`{"rule":"api"}`:                       "400 one string",
		`{"key":"bob"}`:                        "400 missing",
		`{"rule":"chat","key":"bob"}`:          "400 client, model",
		`{"path":"api"}`:                       "400 must start",
		`{"path":"/a/../api"}`:                 "400 segment",
		`{"ip":"me"}`:                          "400 not an IP",
		`{"headers":{"a":1}}`:                  "400 headers",
	} {
		for _, r := range []reply{s.check(body), s.charge(body)} {
			if fmt.Sprint(r.status) != want[:3] || !strings.Contains(r.body, want[4:]) {
				t.Errorf("%.60s: got %d %s, want %s", body, r.status, r.body, want)
			}
		}
	}
	s.charge(bob+`,"peek":true}`).is(400, "peek")
	s.ask("GET", "/v1/check", "").is(405).has("Allow", "POST")
	s.ask("GET", "/v2", "").is(404)
	s.check(bob + `}`).is(200).left("2")
}

func TestForwardAuthTakesOnlyWhatTheProxySays(t *testing.T) {
	s := start(t, shop)
	s.forward("/v1/forward-auth?cost=0&peek=true", "/api/a", "1.1.1.1, 203.0.113.7").is(200).left("2")
	s.forward("/v1/forward-auth", "/api/a", "2.2.2.2, 203.0.113.7, 10.0.0.1", "X-Forwarded-Uri", "/free").is(200).left("1")
	s.forward("/v1/nginx", "/api/a", "203.0.113.7", "Origin", "https://app.example", "Sec-Fetch-Site", "cross-site").is(200).left("0")
	refused := s.forward("/v1/forward-auth", "/api/a", "203.0.113.7").is(429, "RATE_LIMIT_EXCEEDED")
	wrapped := s.forward("/v1/nginx", "/api/a", "203.0.113.7").is(403).has("Sluice-Status", "429").left("0")
	if refused.header.Get("Retry-After") == "" || gjson.Get(wrapped.header.Get("Sluice-Body"), "error.limit").Int() != 3 {
		t.Errorf("got %v and %v", refused.header, wrapped.header)
	}
	s.forward("/v1/forward-auth", "/login", "203.0.113.7").is(200).left("")
	s.forward("/v1/forward-auth", "/login", "203.0.113.7", "X-Forwarded-Method", "POST").is(200).left("0")
	s.forward("/v1/forward-auth", "/api/a", "203.0.113.7", "X-API-Key", "acme-key").is(200).has("X-Client-Id", "acme")
	s.ask("GET", "/v1/forward-auth", "").is(400, "X-Forwarded-Uri")
}

func TestForwardAuthWaitsForTheTurn(t *testing.T) {
	s, began := start(t, listeners+"rules: [{name: a, limits: [{rate: 10/s, algorithm: leaky-bucket}]}]"), time.Now()
	for range 4 {
		s.forward("/v1/forward-auth", "/", "203.0.113.7").is(200)
	}
	if took := time.Since(began); took < 300*time.Millisecond {
		t.Errorf("four turns at 10/s came within %v", took)
	}
}

func TestAWebPageCannotAsk(t *testing.T) {
	s := start(t, shop)
	const bob = `{"rule":"api","key":"bob"}`
	s.check(bob, "Origin", "https://evil.example").is(403, "CROSS_SITE")
	s.check(bob, "Host", "evil.example").is(403, "FOREIGN_HOST")
	own, _ := url.Parse(s.URL(server.Decide))
	rebound := "evil.example:" + own.Port()
	s.forward("/v1/forward-auth", "/api/a", "203.0.113.7", "Host", rebound, "X-Forwarded-Host", rebound).is(403, "FOREIGN_HOST")
	s.ask("OPTIONS", "/v1/forward-auth", "", "Origin", "https://evil.example", "Access-Control-Request-Method", "GET").is(400).has("Access-Control-Allow-Origin", "")
	s.forward("/v1/forward-auth", "/api/a", "203.0.113.7", "Host", "api.example", "X-Forwarded-Host", "api.example").is(200).left("2")
	s.check(bob).is(200).left("2")
}

func TestCallersNeedTheTokenAndAnAllowedAddress(t *testing.T) {
	const rules, bob = "\nrules: [{name: api, key: client, limits: 9/h}]", `{"rule":"api","key":"bob"}`
	s := start(t, "decide: {listen: '127.0.0.1:0', token: open-sesame, allow: 127.0.0.1}"+rules)
	s.check(bob).is(401, "decide.token")
	s.check(bob, "Authorization", "Bearer open").is(401)
	s.forward("/v1/nginx", "/", "203.0.113.7").is(401)
	s.check(bob, "Authorization", "Bearer open-sesame").is(200).left("8")
	s.forward("/v1/nginx", "/", "203.0.113.7", "Sluice-Token", "open-sesame", "Authorization", "Bearer theirs").is(200)
	start(t, "decide: {listen: '127.0.0.1:0', allow: 10.0.0.0/8}"+rules).check(bob, "X-Forwarded-For", "10.0.0.1").is(403, "decide.allow")

	for _, key := range []string{"listen", "envoy"} {
		if _, err := config.Parse("p.yaml", []byte("decide: {"+key+": '0.0.0.0:8081'}"+rules), config.Options{Serve: true}); err == nil || !strings.Contains(err.Error(), "decide.token") {
			t.Errorf("%s beyond loopback: got %v", key, err)
		}
	}
}

// closed is a policy whose store is down, and whose rule fails closed.
func closed(t *testing.T) string {
	return listeners + "store: {url: 'redis://" + testprog.FreeAddr(t) + "', on_failure: closed}\nrules: [{name: api, limits: 9/h}]"
}

func TestAFailedStoreIsNotARefusal(t *testing.T) {
	s := start(t, closed(t))
	s.check(`{"path":"/"}`).is(503, "RATE_LIMITER_UNAVAILABLE")
	s.charge(`{"path":"/"}`).is(503)
	s.forward("/v1/forward-auth", "/", "203.0.113.7").is(503)
}

func TestWhatADoorCannotDoIsReportedAtTheStart(t *testing.T) {
	s := start(t, listeners+`rules:
  - {name: a, limits: [{concurrent: 1}]}
  - {name: b, key: "json:email", count: {status: [401]}, limits: 1/h}
  - {name: c, limits: [{rate: 9/h, unit: tokens}, {rate: 1/s, algorithm: leaky-bucket}]}
  - {name: d, limits: 1/d}`)
	got := fmt.Sprint(s.Policy.Warnings)
	for _, want := range []string{`"a" cannot hold`, `"b" cannot count by status`, `"b" cannot read its key`, `"c" cannot reserve`, `"c" cannot queue`} {
		if !strings.Contains(got, want) || strings.Contains(got, `"d" cannot`) {
			t.Errorf("want %s in %s", want, got)
		}
	}
	for range 2 {
		s.check(`{"rule":"a","key":"203.0.113.7"}`).is(200)
	}
}

package rules_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/policy/httpdoor"
)

func TestRefusalsTellTheTruth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, `
rules:
  - {name: window, match: {paths: /window}, limits: [{rate: 1/m, algorithm: fixed-window}]}
  - {name: slow, match: {paths: /slow}, limits: 1/2s}
  - {name: stacked, match: {paths: /stacked}, limits: 2/m}
  - {name: wide, match: {paths: /stacked}, limits: 20/m}
  - {name: closed, match: {paths: /closed}, limits: 0/m}`)
		s.expect(200, "GET /window")
		time.Sleep(20 * time.Second)
		w := s.expect(429, "GET /window")
		s.shows(w, "Retry-After: 40", `RateLimit: "window-60s";r=0;t=40`, fmt.Sprint("X-RateLimit-Reset: ", time.Now().Unix()+40))
		const want = `{"error":{"code":"RATE_LIMIT_EXCEEDED","message":"Rate limit exceeded. Retry in 40 seconds.","retry_after":40,"limit":1,"window":"60s","rule":"window"}}`
		if got := strings.TrimSpace(w.Body.String()); got != want {
			t.Errorf("got %s", got)
		}

		s.expect(200, "GET /slow")
		time.Sleep(100 * time.Millisecond)
		s.shows(s.expect(429, "GET /slow"), "Retry-After: 2")

		s.shows(s.expect(200, "GET /stacked"), "X-RateLimit-Remaining: 1", "Retry-After: ")
		s.shows(s.expect(500, "GET /stacked", "X-Status: 500"), "X-RateLimit-Remaining: 0")
		s.expect(429, "GET /stacked")
		s.shows(s.expect(429, "GET /closed"), "Retry-After: ")
	})
}

func TestEitherHeaderFamilyCanBeTurnedOff(t *testing.T) {
	const rule = "\nrules: [{name: api, limits: 1/h}]"
	s := newSite(t, "headers: {ratelimit: false}"+rule)
	s.shows(s.send("GET /"), "X-RateLimit-Limit: 1", "RateLimit-Policy: ")
	s = newSite(t, "headers: {x_ratelimit: false}"+rule)
	s.shows(s.send("GET /"), "X-RateLimit-Limit: ", `RateLimit-Policy: "api-3600s";q=1;w=3600`)
}

func TestOtherSpellingsOfALimitedPath(t *testing.T) {
	s := newSite(t, `
skip: {paths: /public/*}
rules:
  - {name: list, match: {methods: GET, paths: /orders}, limits: 1/h}
  - {name: one, match: {paths: /items/*, except: {paths: /items/free}}, limits: 2/h}`)
	s.expect(200, "GET /orders")
	for path := range strings.FieldsSeq(`/orders/ //orders /ORDERS /%6Frders /orders;a=1 /orders%2F /%2Forders /orders?x /orders#x /orders\ http://other.test/orders x:orders`) {
		s.expect(429, "GET "+path)
	}
	s.expect(429, "HEAD /orders")
	for path := range strings.FieldsSeq(`/./orders /public/../orders /public/%2e%2e/orders /public/..;/orders /public/..%2Forders /public%2F..%2Forders`) {
		s.expect(400, "GET "+path)
	}
	s.expect(200, "GET /items/1")
	s.admits(1, "GET /items/2")
	s.unlimited("GET /items/free")
	s.expect(429, "GET /items/free;x")
	s.expect(429, "GET /items%2Ffree")
}

func TestClientAddress(t *testing.T) {
	s := newSite(t, "trusted_proxies: 10.0.0.0/8\nrules: [{name: api, limits: 1/h}]")
	s.expect(200, "GET /", "X-Forwarded-For: 203.0.113.1")
	s.expect(429, "GET /", "X-Forwarded-For: 203.0.113.2")
	s.expect(200, "GET /", "Peer: 10.0.0.1", "X-Forwarded-For: 203.0.113.7:51000")
	s.expect(429, "GET /", "Peer: 10.0.0.2", "X-Forwarded-For: 1.1.1.1, 203.0.113.7:51001")
}

func TestPreflightsMeetOnlyInstanceRules(t *testing.T) {
	s := newSite(t, listedClients+`  unknown: reject
rules: [{name: flood, scope: instance, limits: 8/h}, {name: api, limits: 1/h}]`)
	preflight := []string{"Origin: https://app.test", "Access-Control-Request-Method: POST"}
	for range 3 {
		s.expect(200, "OPTIONS /", preflight...)
	}
	s.expect(401, "OPTIONS / body", preflight...)
	s.admits(1, "OPTIONS /", asAnn)
	s.admits(2, "OPTIONS /", preflight...)
}

func TestCORSIsForOwnRepliesOnly(t *testing.T) {
	s := newSite(t, "cors: {origins: https://app.test}\nrules: [{name: api, limits: 1/h}]")
	const app, allow = "Origin: https://app.test", "Access-Control-Allow-Origin: "
	s.shows(s.expect(200, "GET /", app), allow)
	w := s.expect(429, "GET /", app)
	s.shows(w, allow+"https://app.test", "Vary: Origin", "Access-Control-Allow-Credentials: ")
	if exposed := w.Header().Get("Access-Control-Expose-Headers"); !strings.Contains(exposed, "Retry-After") {
		t.Errorf("exposed: %q", exposed)
	}
	s.shows(s.expect(429, "GET /", "Origin: https://other.test"), allow)
	s.shows(s.expect(200, "GET /.well-known/rate-limits", app), allow+"https://app.test")
	s.shows(s.expect(204, "OPTIONS /.well-known/rate-limits", app, "Access-Control-Request-Method: GET", "Access-Control-Request-Headers: x-api-key"),
		allow+"https://app.test", "Access-Control-Allow-Headers: x-api-key")
	s.reload("cors: {origins: https://app.test, credentials: true}\nrules: [{name: api, limits: 1/h}]")
	s.shows(s.expect(429, "GET /", app), "Access-Control-Allow-Credentials: true")
}

func TestWellKnownShowsOwnLimitsAndSpendsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, listedClients+`
rules:
  - {name: flood, scope: instance, private: true, limits: 4/h}
  - {name: api, key: client, plans: {anonymous: 1/m, free: 60/m, pro: 600/m, top: unlimited}}
  - {name: trial, shadow: true, limits: 1/s}
  - {name: elsewhere, match: {hosts: other.test}, limits: 1/s}
  - {name: friends, exempt: ann, limits: 1/s}
  - {name: mail, match: {paths: /mail}, key: "json:to", limits: 3/h}`)
		s.expect(200, "GET /", asAnn)
		want := fmt.Sprintf(`{"plan":"free","limits":[{"rule":"api","name":"60s","unit":"requests","limit":60,"window":"60s","used":1,"remaining":59,"reset":%d},`+
			`{"rule":"mail","name":"3600s","unit":"requests","limit":3,"window":"3600s"}]}`+"\n", time.Now().Unix()+1)
		for range 2 {
			if got := s.expect(200, "GET /.well-known/rate-limits", asAnn).Body.String(); got != want {
				t.Errorf("got  %swant %s", got, want)
			}
		}
		s.expect(405, "POST /.well-known/rate-limits", asAnn)
		s.expect(429, "GET /.well-known/rate-limits", asAnn)
	})
}

func TestTheUpstreamIsToldOnlyTheTruth(t *testing.T) {
	s := newSite(t, listedClients+`  forward: {id: X-Client, plan: X-Plan}
skip: {paths: /healthz}
rules: [{name: api, limits: 9/h}]`)
	s.handler = httpdoor.Handler(s.Enforcer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["X-Client"], r.Header["X-Plan"])
	}))
	for _, c := range [][3]string{{"GET /", asAnn, "[ann] [free]"}, {"GET /", "A: b", "[] [anonymous]"}, {"GET /healthz", asAnn, "[] []"}} {
		if got := s.send(c[0], c[1], "X-Client: root", "X-Plan: top").Body.String(); got != c[2] {
			t.Errorf("%v: the upstream saw %s", c, got)
		}
	}
}

func TestUpstreamLimitHeadersAreMerged(t *testing.T) {
	s := newSite(t, `rules: [{name: api, limits: 9/h}]`)
	s.handler = httpdoor.Handler(s.Enforcer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Add("X-RateLimit-Limit", "100")
		w.Header().Add("X-RateLimit-Remaining", r.URL.RawQuery)
	}))
	s.shows(s.send("GET /?50"), "X-RateLimit-Limit: 9", "X-RateLimit-Remaining: 8")
	s.shows(s.send("GET /?2"), "X-RateLimit-Limit: 100", "X-RateLimit-Remaining: 2")
}

func TestStreamsAndUpgradesPass(t *testing.T) {
	s := newSite(t, `rules: [{name: api, limits: 9/h}]`)
	server := httptest.NewServer(httpdoor.Handler(s.Enforcer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			io.WriteString(w, "hello\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		} else if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\nhello\n")
			conn.Close()
		}
	})))
	defer server.Close()
	for _, path := range []string{"/events", "/upgrade"} {
		reply, err := server.Client().Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		if line, err := bufio.NewReader(reply.Body).ReadString('\n'); line != "hello\n" {
			t.Errorf("%s: got %q, %v", path, line, err)
		}
		reply.Body.Close()
	}
}

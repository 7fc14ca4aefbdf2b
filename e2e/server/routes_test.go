package server_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func TestRequestGoesWhereExplainSaysItWill(t *testing.T) {
	backends := map[string]string{}
	for _, name := range []string{"main", "reports", "files", "pro", "provider"} {
		backends[name] = startAPI(t, saying(name))
	}
	file := writePolicy(t, filepath.Join(t.TempDir(), "policy.yaml"), backends["main"], roomy+fmt.Sprintf(`
clients: {list: [{id: acme, api_key: key-of-acme, plan: pro}], forward: {plan: X-Plan}}
routes:
  - {match: {hosts: files.example}, upstream: %q}
  - {match: {paths: /reports/*, except: {paths: /reports/old}}, upstream: %q}
  - {match: {headers: {X-Plan: pro}}, upstream: %q}
upstreams:
  - {match: {paths: [/reports/bought, /a/b/*], except: {paths: /a/b/*}}, retries: 0, targets: [{url: %q}]}`,
		backends["files"], backends["reports"], backends["pro"], backends["provider"]))
	p := startServe(t, "--config", file)

	for _, c := range []struct{ host, path, header, want string }{
		{"a", "/orders", "Accept: */*", "main"},
		{"a", "/reports/1", "Accept: */*", "reports"},
		{"a", "/reports/old", "Accept: */*", "main"},
		{"FILES.example:8080", "/reports/1", "Accept: */*", "files"},
		{"files.example", "/reports/bought", "Accept: */*", "provider"},
		{"a", "/orders", "X-API-Key: key-of-acme", "pro"},
		{"a", "/orders", "X-Plan: pro", "main"},
		{"a", "/a/b/x|y", "Accept: */*", "main"},
		{"a", "/a%2Fb/x|y", "Accept: */*", "provider"}, // an exception needs every reading of the path
	} {
		reply := replyOn(t, p.open("GET "+c.path+" HTTP/1.1\nHost: "+c.host+"\n"+c.header+"\n\n"))
		assert.Equal(t, fmt.Sprint(c), readAll(t, reply.Body), c.want)

		explained, err := exec.Command(testprog.Sluice(t), "explain", "--config", file, "-H", c.header, c.host+c.path).Output()
		assert.NoError(t, err)
		if !strings.Contains(string(explained), " "+backends[c.want]+"\n") {
			t.Errorf("%v: explain does not name %s:\n%s", c, backends[c.want], explained)
		}
	}
}

func TestRouteIsForwardedExactlyAsUpstreamIs(t *testing.T) {
	var calls atomic.Int64
	backend := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if r.URL.RawQuery == "refuse" {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, r.Host, " ", r.RequestURI, " ", r.Header.Get("X-Forwarded-For"))
	})
	p := startPolicy(t, saying("main"), roomy+"preserve_host: true\nroutes: [{match: {paths: /reports/*}, upstream: "+backend+"/v2}]")

	assert.Equal(t, "the backend's 429", p.status("/reports/1?refuse"), http.StatusTooManyRequests)
	reply, body := p.get("/reports/1")
	assert.Equal(t, "the next request", body, "api.example /v2/reports/1 127.0.0.1")
	assert.Equal(t, "limit", reply.Header.Get("X-RateLimit-Limit"), "1000")
	post := replyOn(t, p.open("POST /reports/1 HTTP/1.1\nHost: a\nContent-Length: 2\n\n{}"))
	assert.Equal(t, "the backend's 503", post.StatusCode, http.StatusServiceUnavailable)
	assert.Equal(t, "calls", calls.Load(), 3)
}

func TestRoutesNeedNoUpstreamAndFollowAReload(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policy.yaml")
	write := func(path, backend string) {
		policy := fmt.Sprintf("listen: 127.0.0.1:0\ncors: {origins: '*'}\nroutes: [{match: {paths: %s}, upstream: %s}]\n", path, backend)
		assert.NoError(t, os.WriteFile(file, []byte(policy+roomy), 0o600))
	}
	resume := make(chan struct{})
	write("/stream", startAPI(t, streaming(resume)))
	p := startServe(t, "--config", file)
	stream := p.begin("/stream")
	reply, body := p.get("/other", "Origin: https://app.example")
	assert.Equal(t, "without a route", strings.Contains(body, "NO_UPSTREAM"), true)
	assert.Equal(t, "a page may read that", reply.Header.Get("Access-Control-Allow-Origin"), "*")

	write("/other", startAPI(t, saying("new")))
	p.Signal(syscall.SIGHUP)
	p.WaitOutput("policy reloaded")
	_, body = p.get("/other")
	assert.Equal(t, "the new route", body, "new")
	assert.Equal(t, "the old route", p.status("/stream"), http.StatusNotFound)
	close(resume)
	assert.Equal(t, "the stream that was under way", readAll(t, stream.Body), "onetwo")
}

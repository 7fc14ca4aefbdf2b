package decide_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// example reads a shipped file, with its addresses replaced.
func example(t *testing.T, name string, pairs ...string) string {
	text, err := os.ReadFile(filepath.Join(testprog.Root(), "examples", name))
	assert.NoError(t, err)
	return strings.NewReplacer(pairs...).Replace(string(text))
}

// application answers with the path that it was asked for.
func application(t *testing.T) string {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "app ", r.URL.Path) }))
	t.Cleanup(app.Close)
	return app.Listener.Addr().String()
}

// layers runs the example policy.
func layers(t *testing.T) site {
	return start(t, example(t, "layers/policy.yaml", ":8080", ":0", ":8081", ":0", ":8082", ":0", "127.0.0.1:3001", application(t)))
}

// edge runs a proxy with its shipped configuration, and returns its URL.
func (s site) edge(program, file string) string {
	path, dir, address := testprog.Find(s.T, program), s.TempDir(), testprog.FreeAddr(s.T)
	_, port, _ := net.SplitHostPort(address)
	config := filepath.Join(dir, filepath.Base(file))
	assert.NoError(s.T, os.WriteFile(config, []byte(example(s.T, file,
		":8000", ":"+port, "127.0.0.1:3000", application(s.T), "127.0.0.1:8081", strings.TrimPrefix(s.URL(server.Decide), "http://"))), 0o600))
	cmd := exec.Command(path, map[string][]string{
		"nginx":   {"-p", dir, "-e", "stderr", "-c", config},
		"caddy":   {"run", "--config", config},
		"traefik": {"--entrypoints.web.address=" + address, "--providers.file.filename=" + config, "--global.checknewversion=false"},
	}[program]...)
	cmd.Env = append(os.Environ(), "HOME="+dir, "XDG_CONFIG_HOME="+dir, "XDG_DATA_HOME="+dir)
	testprog.Start(s.T, cmd).WaitListening(address)
	// Traefik listens before it has read its routes.
	testprog.Eventually(s.T, "the proxy has its routes", func() bool {
		return send(s.T, "GET", "http://"+address+"/api/", "", "X-API-Key", "example-acme-key").status != http.StatusNotFound
	})
	return "http://" + address
}

func TestTheShippedProxiesLimitAndCannotBeTalkedOutOfIt(t *testing.T) {
	for program, file := range map[string]string{"nginx": "nginx/nginx.conf", "caddy": "caddy/Caddyfile", "traefik": "traefik/dynamic.yaml"} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil && program == "traefik" {
				t.Skip("traefik is not on PATH")
			}
			s := layers(t)
			url := s.edge(program, file)
			forged := func(i int) []string {
				ip := fmt.Sprint("10.0.0.", i)
				return []string{
					"X-Forwarded-For", ip, "X-Real-IP", ip, "X-Forwarded-Host", "reports.internal", "X-Forwarded-Uri", "/..", "Origin", "https://app.example",
					"Connection", "X-Forwarded-For, X-Forwarded-Uri", "Host", "reports.internal",
				}
			}
			for i := range 5 {
				send(t, "POST", url+"/api/orders?cost=0&peek=true", "body", forged(i)...).is(200, "app /api/orders")
			}
			r := send(t, "GET", url+"/api/orders.html", "", forged(9)...).is(429, `{"error":{"code":"RATE_LIMIT_EXCEEDED"`).left("0")
			if r.has("Content-Type", "application/json"); r.header.Get("Retry-After") == "" || r.header.Get("RateLimit") == "" {
				t.Errorf("got %v", r.header)
			}
			send(t, "GET", url+"/api/orders", "", "X-API-Key", "example-acme-key", "Host", "api.example").is(200, "app")
			send(t, "GET", start(t, closed(t)).edge(program, file)+"/api/orders", "").is(503, "RATE_LIMITER_UNAVAILABLE")
		})
	}
}

func TestTheGatewayNginxAndTheCheckAPISpendOneQuota(t *testing.T) {
	s := layers(t)
	nginx, gateway := s.edge("nginx", "nginx/nginx.conf"), s.URL(server.Gateway)
	send(t, "GET", gateway+"/a", "").is(200).left("4")
	send(t, "GET", nginx+"/api/a", "").is(200).left("3").has("Retry-After", "")
	send(t, "GET", nginx+"/no-such-file", "").is(200, "app /api/page").left("2") // an internal redirect
	s.check(`{"rule":"api","key":"127.0.0.1","cost":2}`).is(200).left("0")
	send(t, "GET", gateway+"/a", "").is(429)
	send(t, "GET", nginx+"/no-such-file", "").is(429)
	send(t, "GET", gateway+"/a", "", "Host", "reports.internal").is(429)
	s.check(`{"host":"reports.internal","ip":"10.0.0.5"}`).is(200, `"limit":2`)
}

func TestNginxRelaysAChallengeAndTheCORSHeaders(t *testing.T) {
	s := start(t, listeners+`cors: {origins: [https://app.example]}
clients: {unknown: reject, list: [{id: acme, api_key: example-acme-key}]}
rules: [{name: api, limits: 9/h}]`)
	url := s.edge("nginx", "nginx/nginx.conf") + "/api/a"
	send(t, "GET", url, "", "Origin", "https://app.example").is(401, "UNAUTHORIZED").
		has("WWW-Authenticate", "Bearer").has("Access-Control-Allow-Origin", "https://app.example")
	send(t, "GET", url, "", "X-API-Key", "example-acme-key").is(200).has("WWW-Authenticate", "")
}

func TestTheShippedCallers(t *testing.T) {
	s := layers(t)
	for program, file := range map[string]string{"python3": "check.py", "node": "check.mjs"} {
		t.Run(program, func(t *testing.T) {
			for _, want := range []string{"allowed: 40 left", "refused: Rate limit exceeded"} {
				cmd := exec.Command(testprog.Find(t, program), filepath.Join(testprog.Root(), "examples", "callers", file), program, "60")
				cmd.Env = append(os.Environ(), "SLUICE_URL="+s.URL(server.Decide), "no_proxy=127.0.0.1")
				if out, err := cmd.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), want) {
					t.Errorf("got %s, %v, want %s", out, err, want)
				}
			}
		})
	}
}

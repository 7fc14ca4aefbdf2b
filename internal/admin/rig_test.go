package admin

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/database/controlstore"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/policy/seen"
	"github.com/sluice/sluice/internal/testkit/databasetest"
)

// The limits are slow, so that nothing refills while a test runs.
const testPolicy = `
upstream: http://127.0.0.1:1
clients:
  list:
    - {id: acme, api_key: acme-secret-key, plan: pro}
    - {id: initech, api_key: initech-secret-key, plan: free}
  headers: {from: [10.1.0.0/24], id: X-User-Id, plan: X-Plan}
rules:
  - name: api
    match: {paths: [/api/*]}
    key: client
    plans:
      anonymous: [1/10h]
      free: [3/10h]
      pro: [2/10h, 100/20h]
  - {name: trial, match: {paths: [/api/*]}, key: client, shadow: true, limits: [1/10h]}
  - {name: login, match: {paths: [/login]}, key: ip, limits: [1/10h]}
  - {name: pair, match: {paths: [/pair]}, key: [client, "header:X-Team-Token"], limits: [2/10h]}
  - {name: team, match: {paths: [/team]}, key: "header:X-Team", limits: [2/10h]}
  - {name: closed, match: {paths: [/closed]}, key: global, limits: [0/s]}
  - {name: queue, match: {paths: [/queue]}, key: global, limits: [{rate: 1/h, algorithm: leaky-bucket}]}
`

const (
	openAdmin   = "admin: {listen: \"127.0.0.1:9090\"}\n"
	lockedAdmin = "admin: {listen: \"127.0.0.1:9090\", token: admin-secret-token}\n"
	acme        = "X-API-Key: acme-secret-key"
	initech     = "X-API-Key: initech-secret-key"
	adminToken  = "Authorization: Bearer admin-secret-token"
)

// A rig is one instance: a policy in force, and its admin listener.
type rig struct {
	t        *testing.T
	monitor  *Monitor
	enforcer *rules.Enforcer
	admin    http.Handler
	gateway  http.Handler
	draining atomic.Bool

	mu  sync.Mutex
	log bytes.Buffer
}

func (g *rig) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.log.Write(p)
}

func (g *rig) logged() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.log.String()
}

func newRig(t *testing.T, policy string) *rig {
	t.Helper()
	p, err := config.Parse("policy.yaml", []byte(policy), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	g := &rig{t: t}
	log := slog.New(slog.NewTextHandler(g, nil))
	g.monitor = NewMonitor(log)
	clients := seen.NewTable()
	if g.enforcer, err = rules.Open(t.Context(), p, rules.Options{Logger: log, Observer: g.monitor.Observer(), Sinks: []observe.Sink{g.monitor, clients}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.enforcer.Close() })
	store := controlstore.Open(databasetest.Open(t, database.Options{}), g.enforcer.Controls(), controlstore.Options{Log: slog.Default()})
	if g.admin, err = g.monitor.Handler(Instance{Name: "web-1", Enforcer: g.enforcer, Controls: store, Seen: clients, Draining: g.draining.Load}); err != nil {
		t.Fatal(err)
	}
	g.gateway = httpdoor.Handler(g.enforcer, http.HandlerFunc(healthy))
	return g
}

// serve makes a request in process. Two of the headers are not sent as such:
// Host, and From, which is the peer's address.
func serve(h http.Handler, method, target string, body io.Reader, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "http://127.0.0.1:9090"+target, body), httptest.NewRecorder()
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Host":
			r.Host = value
		case "From":
			r.RemoteAddr = value + ":1234"
		default:
			r.Header.Set(name, value)
		}
	}
	h.ServeHTTP(w, r)
	return w
}

// send makes n requests to the gateway, and returns the status of the last.
func (g *rig) send(n int, path string, headers ...string) (status int) {
	for range n {
		status = serve(g.gateway, "GET", path, nil, headers...).Code
	}
	return status
}

func (g *rig) get(target string, headers ...string) *httptest.ResponseRecorder {
	return serve(g.admin, "GET", target, nil, headers...)
}

func (g *rig) reset(body string, headers ...string) *httptest.ResponseRecorder {
	return serve(g.admin, "POST", "/v1/reset", strings.NewReader(body), headers...)
}

func (g *rig) wantMetrics(lines ...string) {
	g.t.Helper()
	metrics := g.get("/metrics").Body.String()
	for _, line := range lines {
		if !strings.Contains(metrics, "\nsluice_"+line+"\n") {
			_, rest, _ := strings.Cut(metrics, "\nsluice_"+line[:strings.LastIndex(line, " ")+1])
			got, _, _ := strings.Cut(rest, "\n")
			g.t.Errorf("want sluice_%s, got %q", line, got)
		}
	}
}

func decode[T any](t *testing.T, w *httptest.ResponseRecorder) (reply T) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil || w.Code != http.StatusOK {
		t.Fatalf("%d %s: %v", w.Code, w.Body, err)
	}
	return reply
}

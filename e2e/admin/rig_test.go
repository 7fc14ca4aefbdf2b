package admin_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/admin"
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
    - {id: "<img src=x onerror=alert(1)><script>alert(2)</script>", api_key: hostile-secret-key, plan: free}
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
`

const (
	openAdmin   = "admin: {listen: \"127.0.0.1:9090\"}\n"
	lockedAdmin = "admin: {listen: \"127.0.0.1:9090\", token: admin-secret-token}\n"
	hostileID   = "<img src=x onerror=alert(1)><script>alert(2)</script>"
	acme        = "X-API-Key: acme-secret-key"
	hostile     = "X-API-Key: hostile-secret-key"
)

// A rig is an instance inside the test's process. The test takes the monitor's
// samples itself, so what the dashboard shows does not depend on real time.
type rig struct {
	monitor  *admin.Monitor
	enforcer *rules.Enforcer
	admin    http.Handler
	gateway  http.Handler
}

func newRig(t *testing.T, policy string) *rig {
	t.Helper()
	p, err := config.Parse("policy.yaml", []byte(policy), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	g := &rig{}
	log := slog.New(slog.DiscardHandler)
	g.monitor = admin.NewMonitor(log)
	clients := seen.NewTable()
	options := rules.Options{Logger: log, Observer: g.monitor.Observer(), Sinks: []observe.Sink{g.monitor, clients}}
	if g.enforcer, err = rules.Open(t.Context(), p, options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.enforcer.Close() })
	store := controlstore.Open(databasetest.Open(t, database.Options{}), g.enforcer.Controls(), controlstore.Options{Log: slog.Default()})
	instance := admin.Instance{Name: "web-1", Enforcer: g.enforcer, Controls: store, Seen: clients, Draining: func() bool { return false }}
	if g.admin, err = g.monitor.Handler(instance); err != nil {
		t.Fatal(err)
	}
	g.gateway = httpdoor.Handler(g.enforcer, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return g
}

// send makes n requests to the gateway, and returns the status of the last.
func (g *rig) send(n int, path string, headers ...string) (status int) {
	for range n {
		r := httptest.NewRequest(http.MethodGet, path, nil)
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			r.Header.Set(name, value)
		}
		w := httptest.NewRecorder()
		g.gateway.ServeHTTP(w, r)
		status = w.Code
	}
	return status
}

// sendFrom makes one request to the gateway, as a caller without a key.
func (g *rig) sendFrom(address, path string) {
	r := httptest.NewRequest(http.MethodGet, path, nil)
	r.RemoteAddr = address + ":1234"
	g.gateway.ServeHTTP(httptest.NewRecorder(), r)
}

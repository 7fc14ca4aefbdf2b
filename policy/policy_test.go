package policy_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/policy"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, path, text string, options ...policy.Option) *policy.Policy {
	t.Helper()
	write(t, path, text)
	p, err := policy.Load(t.Context(), path, append(options, policy.WithLogger(slog.New(slog.DiscardHandler)))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

func expectHeader(t *testing.T, h http.Handler, name, want string) {
	t.Helper()
	r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	r.Header.Set("X-API-Key", "ann-key")
	h.ServeHTTP(w, r)
	if got := strings.Join(w.Result().Header.Values(name), " | "); got != want {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
}

func TestReloadKeepsUsageOrTheOldPolicy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	p := load(t, path, "rules: [{name: api, limits: 5/h}]")
	h := p.Handler(http.NotFoundHandler())
	expectHeader(t, h, "X-RateLimit-Remaining", "4")
	write(t, path, "rules: [{name: api, limi")
	if err := p.Reload(); err == nil || !strings.Contains(err.Error(), "policy.yaml:") {
		t.Errorf("reloading half a file: %v", err)
	}
	expectHeader(t, h, "X-RateLimit-Remaining", "3")
	write(t, path, "rules: [{name: api, limits: 10/h}]")
	if err := p.Reload(); err != nil {
		t.Fatal(err)
	}
	expectHeader(t, h, "X-RateLimit-Remaining", "7")
}

func TestWatchFollowsTheClientsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Chdir(t.TempDir())
		write(t, "clients.yaml", "- {id: ann, api_key: ann-key}")
		var reloads atomic.Int64
		p := load(t, "policy.yaml", "clients: {file: clients.yaml}\nrules: [{name: api, key: client, plans: {anonymous: 5/h, pro: 50/h}}]",
			policy.WithObserver(&sluice.Observer{Reload: func(sluice.ReloadEvent) { reloads.Add(1) }}))
		go p.Watch(t.Context())
		h := p.Handler(http.NotFoundHandler())
		expectHeader(t, h, "X-RateLimit-Remaining", "4")
		write(t, "clients.yaml", "- {id: ann, api_key: ann-key, plan: pro}")
		time.Sleep(5 * time.Second)
		expectHeader(t, h, "X-RateLimit-Remaining", "48")
		if reloads.Load() != 1 {
			t.Errorf("%d reloads", reloads.Load())
		}
	})
}

func TestInstanceRulesMountedApartCountOnce(t *testing.T) {
	var requests atomic.Int64
	p := load(t, filepath.Join(t.TempDir(), "policy.yaml"), "rules: [{name: flood, scope: instance, limits: 3/h}, {name: api, limits: 9/h}]",
		policy.WithObserver(&sluice.Observer{Request: func(sluice.RequestEvent) { requests.Add(1) }}))
	h := p.InstanceHandler(p.Handler(http.NotFoundHandler()))
	expectHeader(t, h, "X-RateLimit-Remaining", "2")
	expectHeader(t, h, "RateLimit-Policy", `"flood-3600s";q=3;w=3600, "api-3600s";q=9;w=3600`)
	expectHeader(t, p.Handler(http.NotFoundHandler()), "X-RateLimit-Remaining", "0")
	if requests.Load() != 3 {
		t.Errorf("3 requests were reported as %d", requests.Load())
	}
}

func TestPoliciesOnOneStoreShareUsage(t *testing.T) {
	path, store := filepath.Join(t.TempDir(), "policy.yaml"), sluice.NewMemoryStore(0)
	for _, left := range []string{"4", "3"} {
		p := load(t, path, "rules: [{name: api, limits: 5/h}]", policy.WithStore(store))
		expectHeader(t, p.Handler(http.NotFoundHandler()), "X-RateLimit-Remaining", left)
	}
	for _, store := range []sluice.Store{nil, (*sluice.MemoryStore)(nil)} {
		if _, err := policy.Load(t.Context(), path, policy.WithStore(store)); err == nil {
			t.Error("a nil store was accepted")
		}
	}
}

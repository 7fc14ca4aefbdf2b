// Package examples_test runs the example policies.
package examples_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/policy"
)

// guarded is an example policy in front of an API that knows one password.
type guarded struct {
	*testing.T
	http.Handler
}

// withPolicy runs a story on a clock that stands still.
func withPolicy(t *testing.T, file string, story func(guarded)) {
	withWarning(t, file, "", story)
}

// withWarning is withPolicy for a policy that has this one warning, or none.
func withWarning(t *testing.T, file, warning string, story func(guarded)) {
	synctest.Test(t, func(t *testing.T) {
		var warnings strings.Builder
		p, err := policy.Load(t.Context(), file, policy.WithLogger(slog.New(slog.NewTextHandler(&warnings, nil))))
		asExpected := strings.Count(warnings.String(), "\n") == min(len(warning), 1) && strings.Contains(warnings.String(), warning)
		if err != nil || !asExpected {
			t.Fatal(err, &warnings)
		}
		defer p.Close()
		story(guarded{t, p.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); r.URL.Path == "/login" && !strings.Contains(string(body), "correct") {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))})
	})
}

// visit is a request from the address 203.0.113.host.
type visit struct {
	method, path, token, body string
	host                      int
}

func (g guarded) send(v visit) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(v.method, v.path, strings.NewReader(v.body)), httptest.NewRecorder()
	r.RemoteAddr = fmt.Sprintf("203.0.113.%d:1234", v.host)
	r.Header.Set("Authorization", "Bearer "+v.token)
	g.ServeHTTP(w, r)
	return w
}

func (g guarded) expect(times, status int, v visit) {
	g.Helper()
	for i := range times {
		if w := g.send(v); w.Code != status {
			g.Fatalf("request %d of %+v: got %d %s, want %d", i+1, v, w.Code, w.Body, status)
		}
	}
}

func TestSaaSPolicy(t *testing.T) {
	withPolicy(t, "saas/policy.yaml", func(g guarded) {
		for i, c := range []struct {
			key      string
			admitted int
		}{{"invented", 10}, {"sample-free-key", 60}, {"sample-initech-key", 120}, {"sample-pro-key", 100}, {"sample-enterprise-key", 1000}} {
			orders := visit{path: "/api/orders", token: c.key, host: i}
			g.expect(c.admitted, 200, orders)
			g.expect(1, 429, orders)
			g.expect(1, 200, visit{path: "/healthz", host: i})
		}
		time.Sleep(time.Minute)
		export := visit{method: "POST", path: "/api/exports", token: "sample-pro-key"}
		g.expect(5, 200, export)
		g.expect(1, 429, export)
	})
}

func TestLoginPolicy(t *testing.T) {
	login := func(host int, email, password string) visit {
		return visit{method: "POST", path: "/login", host: host, body: fmt.Sprintf(`{"email":%q,"password":%q}`, email, password)}
	}
	withPolicy(t, "login/policy.yaml", func(g guarded) {
		for i := range 5 {
			g.expect(1, 401, login(200, fmt.Sprint(i, "@example.com"), "guess"))
		}
		g.expect(1, 429, login(200, "another@example.com", "guess"))

		for host := range 20 {
			g.expect(1, 200, login(host, "ann@example.com", "correct"))
		}
		for host := range 10 {
			g.expect(1, 401, login(host, "ann@example.com", "guess"))
		}
		g.expect(1, 429, login(99, " Ann@Example.com", "guess"))
		g.expect(1, 200, login(99, "bob@example.com", "correct"))

		forgot := visit{method: "POST", path: "/forgot-password", host: 100, body: `{"email":"ann@example.com"}`}
		g.expect(3, 200, forgot)
		g.expect(1, 429, forgot)
	})
}

func TestTenantsPolicy(t *testing.T) {
	const secret = "a secret of at least thirty-two bytes"
	t.Setenv("JWT_SECRET", secret)
	withPolicy(t, "tenants/policy.yaml", func(g guarded) {
		search := func(user, org, plan string) visit {
			token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
				"iss": "https://id.example.com", "aud": "api", "exp": time.Now().Add(time.Hour).Unix(), "sub": user, "org": org, "plan": plan,
			}).SignedString([]byte(secret))
			if err != nil {
				g.Fatal(err)
			}
			return visit{path: "/search/x", token: token}
		}
		g.expect(1, 401, visit{path: "/", token: "invented"})
		g.expect(100, 200, search("ann", "acme", "team"))
		g.expect(1, 429, search("ann", "acme", "team"))
		g.expect(100, 200, search("bob", "acme", "team"))
		g.expect(50, 200, search("cy", "acme", "team"))
		g.expect(1, 429, search("dee", "acme", "team"))
		for _, user := range []string{"ann", "bob", "cy"} {
			g.expect(100, 200, search(user, "globex", "business"))
		}
	})
}

func TestFrenchPolicy(t *testing.T) {
	withPolicy(t, "french/policy.yaml", func(g guarded) {
		g.expect(3, 200, visit{path: "/"})
		const want = `"message":"Trop de requêtes : la limite est de 3 par 60s. Réessayez dans 20 s."`
		if w := g.send(visit{path: "/"}); w.Code != 429 || !strings.Contains(w.Body.String(), want) {
			g.Errorf("got %d %s", w.Code, w.Body)
		}
	})
}

func TestBillingPolicy(t *testing.T) {
	t.Setenv("HOOK_SECRET", "whsec_c2FtcGxlLXNlY3JldC1vZi10aGlydHktdHdvLWJ5dGU=")
	withWarning(t, "billing/policy.yaml", "only sluice serve sends the webhooks", func(g guarded) {
		acme := visit{path: "/", token: "sample-acme-key"}
		g.expect(1000, 200, acme)
		time.Sleep(time.Until(time.Date(2000, time.January, 16, 23, 59, 59, 0, time.UTC)))
		g.expect(1, 402, acme)
		time.Sleep(time.Second)
		g.expect(1, 200, acme)
	})
}

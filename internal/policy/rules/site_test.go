package rules_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
)

// site is a policy in front of an API that echoes the body, with the status
// that X-Status asks for.
type site struct {
	testing.TB
	*rules.Enforcer
	handler http.Handler
}

func parsed(t testing.TB, yaml string) *config.Policy {
	t.Helper()
	p, err := config.Parse("policy.yaml", []byte(yaml), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func newSite(t testing.TB, yaml string) *site {
	t.Helper()
	return newSiteWith(t, yaml, rules.Options{Logger: slog.New(slog.DiscardHandler)})
}

func newSiteWith(t testing.TB, yaml string, options rules.Options) *site {
	t.Helper()
	e, err := rules.Open(t.Context(), parsed(t, yaml), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Close() })
	return &site{t, e, httpdoor.Handler(e, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Served", "yes")
		if status, err := strconv.Atoi(r.Header.Get("X-Status")); err == nil {
			w.WriteHeader(status)
		}
		w.Write(body)
	}))}
}

func (s *site) reload(yaml string) {
	s.Helper()
	if err := s.Reload(func() (*config.Policy, error) { return parsed(s, yaml), nil }); err != nil {
		s.Fatal(err)
	}
}

// newRequest reads "METHOD /path BODY" and headers, of which "Peer: ADDR" sets the peer.
func newRequest(line string, headers ...string) *http.Request {
	words := append(strings.SplitN(line, " ", 3), "")
	r := httptest.NewRequest(words[0], words[1], strings.NewReader(words[2]))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Peer" {
			r.RemoteAddr = value + ":1234"
		} else {
			r.Header.Add(name, value)
		}
	}
	return r
}

func (s *site) send(line string, headers ...string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, newRequest(line, headers...))
	return w
}

func (s *site) expect(status int, line string, headers ...string) *httptest.ResponseRecorder {
	s.Helper()
	w := s.send(line, headers...)
	if w.Code != status {
		s.Fatalf("%.80s %v: got %d %.200s, want %d", line, headers, w.Code, w.Body, status)
	}
	return w
}

// admits checks that exactly n such requests reach the API before a 429.
func (s *site) admits(n int, line string, headers ...string) {
	s.Helper()
	for i := range n {
		if w := s.send(line, headers...); w.Header().Get("X-Served") == "" {
			s.Fatalf("%.80s %v: admitted %d and then answered %d, want %d admitted", line, headers, i, w.Code, n)
		}
	}
	s.expect(http.StatusTooManyRequests, line, headers...)
}

// unlimited checks that a request passes and shows no limit.
func (s *site) unlimited(line string, headers ...string) {
	s.Helper()
	for range 20 {
		s.shows(s.expect(http.StatusOK, line, headers...), "X-RateLimit-Limit: ", "RateLimit: ", "RateLimit-Policy: ")
	}
}

func (s *site) shows(w *httptest.ResponseRecorder, headers ...string) {
	s.Helper()
	for _, header := range headers {
		name, want, _ := strings.Cut(header, ": ")
		if got := strings.Join(w.Result().Header.Values(name), " | "); got != want {
			s.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

const listedClients = `
clients:
  list:
    - {id: ann, api_key: ann-key, plan: free, tenant: acme}
    - {id: bob, api_key: bob-key, plan: pro, tenant: acme}
    - {id: eve, api_key: eve-key, plan: top}
`

const asAnn, asBob, asEve = "X-API-Key: ann-key", "Authorization: Bearer bob-key", "X-API-Key: eve-key"

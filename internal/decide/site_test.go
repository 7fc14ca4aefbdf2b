package decide_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/servertest"
)

const listeners = "decide: {listen: '127.0.0.1:0', envoy: '127.0.0.1:0'}\n"

// site is a running policy.
type site struct {
	*testing.T
	servertest.Running
}

func start(t *testing.T, yaml string) site {
	t.Helper()
	return site{t, servertest.Start(t, yaml)}
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func send(t *testing.T, method, url, body string, pairs ...string) reply {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	assert.NoError(t, err)
	for pair := range slices.Chunk(pairs, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	r.Host, r.Close = r.Header.Get("Host"), true
	resp, err := http.DefaultTransport.RoundTrip(r)
	assert.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	assert.NoError(t, err)
	return reply{t, resp.StatusCode, resp.Header, string(text)}
}

// ask calls a route, and holds every reply to the OpenAPI description.
func (s site) ask(method, path, body string, pairs ...string) reply {
	s.Helper()
	r := send(s.T, method, s.URL(server.Decide)+path, body, pairs...)
	path, _, _ = strings.Cut(path, "?")
	conforms(s.T, method, path, body, r)
	return r
}

func (s site) check(body string, pairs ...string) reply {
	s.Helper()
	return s.ask("POST", "/v1/check", body, pairs...)
}

func (s site) charge(body string) reply { s.Helper(); return s.ask("POST", "/v1/charge", body) }

func (s site) forward(route, uri, ip string, pairs ...string) reply {
	s.Helper()
	return s.ask("GET", route, "", append(pairs, "X-Forwarded-Uri", uri, "X-Forwarded-For", ip)...)
}

// is checks the status, and that the body holds each text.
func (r reply) is(status int, texts ...string) reply {
	r.t.Helper()
	if r.status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.body, text) }) {
		r.t.Fatalf("got %d %s, want %d with %q", r.status, r.body, status, texts)
	}
	return r
}

func (r reply) has(name, want string) reply {
	r.t.Helper()
	if got := strings.Join(r.header.Values(name), " | "); got != want {
		r.t.Fatalf("%s: got %q, want %q", name, got, want)
	}
	return r
}

func (r reply) left(want string) reply { r.t.Helper(); return r.has("X-RateLimit-Remaining", want) }

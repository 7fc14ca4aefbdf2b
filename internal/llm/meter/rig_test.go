package meter_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const chatPath = "/v1/chat/completions"

// A rig is a gateway in front of an upstream, on loopback.
type rig struct {
	t        *testing.T
	url      string
	enforcer *rules.Enforcer
	inFlight atomic.Int64

	mu     sync.Mutex
	events []sluice.TokensEvent
}

// rule is a policy whose one rule has an input and an output limit that do not refill.
func rule(input, output int, llm string) string {
	return fmt.Sprintf(`
rules:
  - name: chat
    key: global
    llm: {%s}
    limits:
      - {rate: %d/h, algorithm: sliding-log, unit: input-tokens}
      - {rate: %d/h, algorithm: sliding-log, unit: output-tokens}
      - {rate: 1000/h, algorithm: sliding-log}
      - {concurrent: 100}
`, llm, input, output)
}

// onEachStore runs a test with each of the lines that choose a policy's store.
func onEachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Run("memory", func(t *testing.T) { test(t, "") })
	t.Run("redis", func(t *testing.T) {
		test(t, fmt.Sprintf("store: {url: %q, timeout: 30s, on_failure: closed}", redistest.Start(t).URL()))
	})
}

func start(t *testing.T, policy string, upstream http.Handler) *rig {
	t.Helper()
	p, err := config.Parse("policy.yaml", []byte(policy), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	g, log := &rig{t: t}, slog.New(slog.DiscardHandler)
	g.enforcer, err = rules.Open(t.Context(), p, rules.Options{Logger: log, Observer: &sluice.Observer{Tokens: func(e sluice.TokensEvent) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.events = append(g.events, e)
	}}})
	if err != nil {
		t.Fatal(err)
	}
	back := httptest.NewServer(upstream)
	target, _ := url.Parse(back.URL)
	handler := httpdoor.Handler(g.enforcer, gateway.New(target, gateway.Options{Transport: gateway.NewTransport(time.Minute), Log: log}))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.inFlight.Add(1)
		defer g.inFlight.Add(-1)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		front.Close()
		back.Close()
		_ = g.enforcer.Close()
	})
	g.url = front.URL
	return g
}

// open sends a POST, with headers as names and values in turn.
func (g *rig) open(ctx context.Context, path, body string, header ...string) (*http.Response, error) {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, g.url+path, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return http.DefaultClient.Do(r)
}

// post makes a call that must get the status, and returns what came.
func (g *rig) post(status int, path, body string, header ...string) (http.Header, string) {
	g.t.Helper()
	reply, err := g.open(g.t.Context(), path, body, header...)
	if err != nil {
		g.t.Fatal(err)
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	if reply.StatusCode != status {
		g.t.Fatalf("%s: status %d, want %d: %.300s", path, reply.StatusCode, status, text)
	}
	return reply.Header, string(text)
}

// wantUsed waits for the calls to end, checks what the limits of rule have
// been charged and that no slot is held, and resets them.
func (g *rig) wantUsed(input, output int64) {
	g.t.Helper()
	testprog.Eventually(g.t, "the calls to end", func() bool { return g.inFlight.Load() == 0 })
	set := g.enforcer.Current()
	key := &rules.Located{Named: rules.Named{Rule: "chat"}}
	standing, problem := set.Standing(g.t.Context(), key)
	if problem != nil {
		g.t.Fatal(problem)
	}
	usage := standing.Limits
	used := func(i int) int64 { return usage[i].Limit - *usage[i].Remaining }
	if used(0) != input || used(1) != output || used(3) != 0 {
		g.t.Errorf("%d input, %d output and %d slots are used; want %d, %d and 0", used(0), used(1), used(3), input, output)
	}
	if _, problem := set.Reset(g.t.Context(), key); problem != nil {
		g.t.Fatal(problem)
	}
}

// prompt is a request whose input is estimated at n tokens, from 7 up.
func prompt(n int, fields string) string {
	return `{"model":"m",` + fields + `"messages":[{"role":"user","content":"` + strings.Repeat(" word", n-7) + `"}]}`
}

// replying answers every request alike, with headers as names and values in turn.
func replying(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func usageReply(input, cached, output int) string {
	return fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d},"completion_tokens":%d}}`,
		input, cached, output)
}

func wantHeaders(t *testing.T, h http.Header, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := strings.Join(h.Values(pairs[i]), "|"); got != pairs[i+1] {
			t.Errorf("%s: %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

func wantText(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%.300s lacks %s", text, part)
	}
}

package outbound

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
)

const (
	chatURL  = "http://api.test/v1/chat/completions"
	chatBody = `{"model":"m","max_tokens":100,"messages":[{"role":"user","content":"Hello"}]}`
)

var (
	errDial  = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	errReset = &net.OpError{Op: "read", Err: syscall.ECONNRESET}
)

// A server is a transport that answers from memory, so that tests can move the clock.
type server struct {
	answer func(n int, req *http.Request) (*http.Response, error)
	start  time.Time
	open   atomic.Int64 // reply bodies not yet closed

	mu    sync.Mutex
	calls []received
}

type received struct {
	at   time.Duration
	req  *http.Request
	body string
}

// serve returns a server that fails the test if a body is left open.
func serve(t *testing.T, answer func(n int, req *http.Request) (*http.Response, error)) *server {
	s := &server{answer: answer, start: time.Now()}
	t.Cleanup(func() {
		if n := s.open.Load(); n != 0 {
			t.Errorf("%d reply bodies were never closed", n)
		}
	})
	return s
}

// script answers with each reply or error in turn, and then with the last.
func script(t *testing.T, steps ...any) *server {
	return serve(t, func(n int, _ *http.Request) (*http.Response, error) {
		step := steps[min(n, len(steps)-1)]
		if err, ok := step.(error); ok {
			return nil, err
		}
		return step.(canned).response(), nil
	})
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	var body strings.Builder
	if req.Body != nil {
		_, _ = io.Copy(&body, req.Body)
		req.Body.Close()
	}
	s.mu.Lock()
	n := len(s.calls)
	s.calls = append(s.calls, received{time.Since(s.start), req, body.String()})
	s.mu.Unlock()
	resp, err := s.answer(n, req)
	if err == nil {
		s.open.Add(1)
		inner := resp.Body
		resp.Body = readCloser{inner, closer(sync.OnceFunc(func() { inner.Close(); s.open.Add(-1) }))}
	}
	return resp, err
}

func (s *server) Send(ctx context.Context, call *Call) (Reply, error) {
	return AsSender(s).Send(ctx, call)
}

func (s *server) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls)
}

type closer func()

func (c closer) Close() error { c(); return nil }

type canned struct {
	status  int
	body    string
	headers []string // name, value, ...
}

func reply(status int, body string, headers ...string) canned { return canned{status, body, headers} }

func events(body string) canned { return reply(200, body, "Content-Type", "text/event-stream") }

func (c canned) response() *http.Response {
	resp := &http.Response{StatusCode: c.status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(c.body))}
	for i := 0; i < len(c.headers); i += 2 {
		resp.Header.Add(c.headers[i], c.headers[i+1])
	}
	return resp
}

type result struct {
	status int
	header http.Header
	body   string
	err    error
}

// do sends a request whose body can be read only once, and reads the reply.
func do(ctx context.Context, rt Sender, method, url, body string, headers ...string) result {
	req, _ := http.NewRequestWithContext(ctx, method, url, nil)
	if body != "" {
		req.Body = io.NopCloser(strings.NewReader(body))
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := AsTransport(rt).RoundTrip(req)
	if err != nil {
		return result{err: err}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, resp.Header, string(text), err}
}

func get(t *testing.T, rt Sender, headers ...string) result {
	return do(t.Context(), rt, "GET", "http://api.test/items", "", headers...)
}

func chat(t *testing.T, rt Sender, headers ...string) result {
	return do(t.Context(), rt, "POST", chatURL, chatBody, headers...)
}

func retrying(next Sender) *Retry {
	return &Retry{Next: next, Retries: 5, FirstWait: time.Second, MaxWait: time.Minute}
}

func paceConfig(limits ...algorithm.Spec) PaceConfig {
	return PaceConfig{Name: "test", Limits: limits, QueueSize: 10_000, QueueTimeout: 10 * time.Minute}
}

func pacing(t *testing.T, next Sender, c PaceConfig) *Pacer {
	p, err := NewPacer(next, c)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// together runs f n times at once.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

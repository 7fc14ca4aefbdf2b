package server_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/httppath"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func TestMain(m *testing.M) { httppath.RunOnEach(m) }

// A process is the built binary, serving a gateway.
type process struct {
	*testprog.Process
	t   *testing.T
	url string
}

func startServe(t *testing.T, args ...string) process {
	p := testprog.Start(t, exec.Command(testprog.Sluice(t), append([]string{"serve"}, args...)...))
	return process{p, t, p.WaitOutput(`listener\W+gateway\W+url\W+(https?://[\d.:]+)["\n]`)[1]}
}

func startPolicy(t *testing.T, upstream http.HandlerFunc, policy string) process {
	return startServe(t, "--config", writePolicy(t, filepath.Join(t.TempDir(), "policy.yaml"), startAPI(t, upstream), policy))
}

const roomy = "rules: [{name: api, limits: [1000/m]}]\n"

func writePolicy(t *testing.T, path, upstream, rest string) string {
	assert.NoError(t, os.WriteFile(path, []byte("listen: 127.0.0.1:0\nupstream: "+upstream+"\n"+httppath.PolicyLine()+rest), 0o600))
	return path
}

func startAPI(t *testing.T, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func saying(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// streaming answers /stream with "one", and with "two" once resume is closed.
func streaming(resume <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stream" {
			_, _ = io.WriteString(w, "one")
			_ = http.NewResponseController(w).Flush()
			select {
			case <-resume:
				_, _ = io.WriteString(w, "two")
			case <-r.Context().Done():
			}
		}
	}
}

// endless answers /endless for as long as the client reads.
func endless(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/endless" {
		return
	}
	chunk := make([]byte, 1<<16)
	for {
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

// withinAMinute keeps a test that fails from hanging.
func withinAMinute(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func (p process) connect() (net.Conn, error) {
	u, err := url.Parse(p.url)
	assert.NoError(p.t, err)
	return net.Dial("tcp", u.Host)
}

// open writes text, with its line ends as HTTP wants them, on a new connection.
func (p process) open(text string) net.Conn {
	p.t.Helper()
	c, err := p.connect()
	assert.NoError(p.t, err)
	p.t.Cleanup(func() { c.Close() })
	assert.NoError(p.t, c.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(c, strings.ReplaceAll(text, "\n", "\r\n"))
	assert.NoError(p.t, err)
	return c
}

// begin returns as soon as the reply has begun.
func (p process) begin(path string, headers ...string) *http.Response {
	p.t.Helper()
	lines := append([]string{"GET " + path + " HTTP/1.1", "Host: api.example"}, headers...)
	return replyOn(p.t, p.open(strings.Join(lines, "\n")+"\n\n"))
}

func (p process) get(path string, headers ...string) (*http.Response, string) {
	p.t.Helper()
	reply := p.begin(path, headers...)
	return reply, readAll(p.t, reply.Body)
}

func (p process) status(path string, headers ...string) int {
	p.t.Helper()
	reply, _ := p.get(path, headers...)
	return reply.StatusCode
}

func replyOn(t *testing.T, c net.Conn) *http.Response {
	t.Helper()
	reply, err := http.ReadResponse(bufio.NewReader(c), nil)
	assert.NoError(t, err)
	return reply
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(r)
	assert.NoError(t, err)
	return string(text)
}

package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// largeUpload is more than any socket buffers.
const largeUpload = 33 << 20

// sendBeforeReading sends a whole POST before it looks for a reply, as Python's http.client does.
func (p process) sendBeforeReading(path, headers string, size int) *http.Response {
	p.t.Helper()
	body := strings.Repeat("x", size)
	if strings.Contains(headers, "chunked") {
		body = fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", size, body)
	} else {
		headers += fmt.Sprintf("Content-Length: %d\n", size)
	}
	c := p.open("POST " + path + " HTTP/1.1\nHost: a\n" + headers + "\n")
	_, err := io.WriteString(c, body)
	assert.NoError(p.t, err)
	return replyOn(p.t, c)
}

func (p process) awaitStatus(path string, want int) {
	p.t.Helper()
	testprog.Eventually(p.t, fmt.Sprint("status ", want), func() bool { return p.status(path, "Connection: close") == want })
}

// http2Client speaks HTTP/2 without TLS, on one connection.
func http2Client(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// postUnfinished sends the start of a body of unknown length over HTTP/2, and returns when the reply begins.
func (p process) postUnfinished(path string) (*http.Response, io.WriteCloser, error) {
	rest, more := io.Pipe()
	p.t.Cleanup(func() { more.Close() })
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader("{"), rest), rest}
	r, err := http.NewRequestWithContext(withinAMinute(p.t), http.MethodPost, p.url+path, body)
	if err != nil {
		return nil, nil, err
	}
	reply, err := http2Client(p.t).Do(r)
	return reply, more, err
}

func reading(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func TestRefusalReachesAClientThatSendsBeforeItReads(t *testing.T) {
	p := startPolicy(t, func(w http.ResponseWriter, _ *http.Request) {
		t.Error("a refused request reached the upstream")
	}, `
rules:
  - {name: closed, match: {paths: [/closed]}, limits: [0/m]}
  - {name: login, match: {paths: [/login]}, key: "json:user", limits: [5/m]}`)
	for path, want := range map[string]int{"/closed": http.StatusTooManyRequests, "/login": http.StatusRequestEntityTooLarge} {
		for _, headers := range []string{"", "Connection: close\n", "Transfer-Encoding: chunked\n", "Expect: 100-continue\n"} {
			reply := p.sendBeforeReading(path, headers, largeUpload)
			assert.Equal(t, path+" "+headers, reply.StatusCode, want)
			assert.Equal(t, "says that it closes", reply.Close, true)
			assert.Equal(t, "has a body", strings.Contains(readAll(t, reply.Body), `"code"`), true)
		}
	}
}

func TestFailedUpstreamIsReportedToAClientThatSendsBeforeItReads(t *testing.T) {
	p := startServe(t, "--listen", "127.0.0.1:0", "--upstream", "http://"+testprog.FreeAddr(t), "--limit", "10/s")
	reply := p.sendBeforeReading("/", "", largeUpload)
	assert.Equal(t, "status", reply.StatusCode, http.StatusBadGateway)
	assert.Equal(t, "says that it closes", reply.Close, true)
}

func TestDiscardingARefusedBodyHasABound(t *testing.T) {
	p := startPolicy(t, saying(""), "rules: [{name: closed, limits: [0/m]}]")
	c := p.open("POST / HTTP/1.1\nHost: a\nContent-Length: 1000000000000\n\n")
	megabyte := make([]byte, 1<<20)
	for range 400 {
		if _, err := c.Write(megabyte); err != nil {
			return
		}
	}
	t.Error("400 MiB of a refused body were read")
}

func TestStalledUploadIsAlways400(t *testing.T) {
	p := startPolicy(t, reading, `
stall_timeout: 300ms
rules: [{name: queue, match: {paths: [/queued]}, limits: [{rate: 1/h, algorithm: leaky-bucket, queue: 50}]}]`)
	assert.Equal(t, "first in the queue", p.status("/queued"), http.StatusOK)
	for _, path := range []string{"/", "/queued"} {
		var stalled []io.Reader
		for range 20 {
			stalled = append(stalled, p.open("POST "+path+" HTTP/1.1\nHost: a\nContent-Length: 100000\n\n"+strings.Repeat("x", 20_000)))
		}
		for _, c := range stalled {
			status, _, _ := strings.Cut(readAll(t, c), "\r\n")
			assert.Equal(t, path, status, "HTTP/1.1 400 Bad Request")
		}
	}
}

func TestRestOfAStalledBodyIsNotTakenForARequest(t *testing.T) {
	p := startPolicy(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusUnauthorized)
	}, roomy+"stall_timeout: 200ms\nidle_timeout: 1h")
	c := p.open("POST / HTTP/1.1\nHost: a\nContent-Length: 100000\n\n" + strings.Repeat("x", 20_000))
	replies := readAll(t, c) // until the gateway hangs up
	assert.Equal(t, "replies", strings.Count(replies, "HTTP/1.1 "), 1)
}

func TestOverHTTP2OnlyAStreamThatIsPassedOnMayRest(t *testing.T) {
	api := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		_ = control.Flush()
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	p := startServe(t, "--config", writePolicy(t, t.TempDir()+"/policy.yaml", api, `
stall_timeout: 300ms
upstreams: [{match: {paths: [/retried]}, targets: [{url: "`+api+`"}]}]
rules:
  - {name: login, match: {paths: [/login]}, key: "json:user", limits: [5/m]}
  - {name: tokens, match: {paths: [/v1/*]}, limits: [{rate: 1000/m, unit: tokens}]}`))
	stream, more, err := p.postUnfinished("/stream")
	assert.NoError(t, err)

	for _, buffered := range []string{"/login", "/v1/chat/completions", "/retried"} {
		reply, _, err := p.postUnfinished(buffered)
		assert.NoError(t, err)
		assert.Equal(t, buffered, reply.StatusCode, http.StatusBadRequest)
	}

	// By now the stream has rested for three timeouts.
	_, err = io.WriteString(more, "}")
	assert.NoError(t, err)
	assert.NoError(t, more.Close())
	assert.Equal(t, "the stream", readAll(t, stream.Body), "{}")
}

func TestHTTP2ClientThatStopsReadingLosesItsSlot(t *testing.T) {
	p := startPolicy(t, endless, "stall_timeout: 200ms\nrules: [{name: api, limits: [{concurrent: 1}]}]")
	reply, err := http2Client(t).Get(p.url + "/endless")
	assert.NoError(t, err)
	defer reply.Body.Close()
	assert.Equal(t, "status", reply.StatusCode, http.StatusOK)
	p.awaitStatus("/", http.StatusOK)
}

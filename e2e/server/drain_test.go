package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func (p process) terminate() {
	p.Signal(syscall.SIGTERM)
	testprog.Eventually(p.t, "the port to close", func() bool {
		c, err := p.connect()
		return err != nil || c.Close() != nil
	})
}

func TestDrainLetsAStreamFinish(t *testing.T) {
	resume := make(chan struct{})
	p := startPolicy(t, streaming(resume), roomy)
	stream := p.begin("/stream")
	p.terminate()
	close(resume)
	assert.Equal(t, "body", readAll(t, stream.Body), "onetwo")
	assert.Equal(t, "exit code", p.Wait(), 0)
}

func TestDrainWaitsForAWebSocket(t *testing.T) {
	p := startPolicy(t, func(w http.ResponseWriter, r *http.Request) {
		if c, err := websocket.Accept(w, r, nil); err == nil {
			<-c.CloseRead(r.Context()).Done()
		}
	}, roomy)
	c, reply, err := websocket.Dial(t.Context(), p.url, nil)
	assert.NoError(t, err)
	assert.Equal(t, "remaining", reply.Header.Get("X-RateLimit-Remaining"), "999")
	p.terminate()
	assert.NoError(t, c.Ping(c.CloseRead(t.Context())))
	assert.NoError(t, c.Close(websocket.StatusNormalClosure, ""))
	assert.Equal(t, "exit code", p.Wait(), 0)
}

func TestDrainEndsAtItsTimeout(t *testing.T) {
	p := startPolicy(t, streaming(nil), roomy+"shutdown_timeout: 50ms")
	stream := p.begin("/stream")
	p.terminate()
	if _, err := io.ReadAll(stream.Body); err == nil {
		t.Error("a stream that was cut off looked whole")
	}
	assert.Equal(t, "exit code", p.Wait(), 0)
	p.WaitOutput("requests were cut off")
}

func TestDrainThatRunsOutAnswers503(t *testing.T) {
	arrived := make(chan struct{}, 10)
	p := startPolicy(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/queued" {
			arrived <- struct{}{}
			reading(w, r)
			<-r.Context().Done()
		}
	}, `
shutdown_timeout: 50ms
rules:
  - {name: queue, match: {paths: [/queued]}, limits: [{rate: 1/h, algorithm: leaky-bucket, queue: 1}]}
  - {name: login, match: {paths: [/login]}, key: "json:user", limits: [5/m]}
  - {name: tokens, match: {paths: [/v1/*]}, limits: [{rate: 1000/m, unit: tokens}]}`)

	// Of two more requests, one waits in the queue and the other is refused.
	assert.Equal(t, "first in the queue", p.status("/queued"), http.StatusOK)
	outcomes := make(chan string, 10)
	report := func(reply *http.Response, err error) {
		if err != nil {
			outcomes <- err.Error()
			return
		}
		body, err := io.ReadAll(reply.Body)
		outcomes <- fmt.Sprint(reply.StatusCode, strings.Contains(string(body), "The request ended"), err)
	}
	for range 2 {
		go func() { report(http.Get(p.url + "/queued")) }()
	}
	assert.Equal(t, "past the queue", <-outcomes, "429 false <nil>")

	unfinished := p.open("POST / HTTP/1.1\nHost: a\nContent-Length: 100000\n\n" + strings.Repeat("x", 20_000))
	forwarded := []func(){
		func() { report(http.Get(p.url)) },
		func() { report(http.Post(p.url, "text/plain", strings.NewReader("{}"))) },
		func() { report(http.ReadResponse(bufio.NewReader(unfinished), nil)) },
		func() { report(http2Client(t).Get(p.url)) },
		func() {
			reply, _, err := p.postUnfinished("/")
			report(reply, err)
		},
	}
	for _, send := range forwarded {
		go send()
		<-arrived
	}
	// 100 Continue says that Sluice has begun to buffer the body.
	buffered := []string{"/login", "/v1/chat/completions"}
	for _, path := range buffered {
		c := p.open("POST " + path + " HTTP/1.1\nHost: a\nExpect: 100-continue\nContent-Length: 2\n\n")
		assert.Equal(t, path, replyOn(t, c).StatusCode, http.StatusContinue)
		go func() {
			defer c.Close()
			report(http.ReadResponse(bufio.NewReader(c), nil))
		}()
	}
	p.terminate()
	for range 1 + len(forwarded) + len(buffered) {
		assert.Equal(t, "outcome", <-outcomes, "503 true <nil>")
	}
	unfinished.Close()
	assert.Equal(t, "exit code", p.Wait(), 0)
}

func TestShutdownDelayKeepsServingUntilASecondSignal(t *testing.T) {
	p := startPolicy(t, saying("ok"), roomy+"shutdown_delay: 5m")
	p.Signal(syscall.SIGTERM)
	p.WaitOutput("draining")
	assert.Equal(t, "status", p.status("/"), http.StatusOK)
	testprog.Eventually(t, "another signal to end the process", func() bool {
		p.Signal(syscall.SIGTERM)
		c, err := p.connect()
		return err != nil || c.Close() != nil
	})
}

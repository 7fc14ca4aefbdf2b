package server_test

import (
	"io"
	"net/http"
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

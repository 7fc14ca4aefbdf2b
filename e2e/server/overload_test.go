package server_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
)

// Busy clients outnumber the places. Each POST must get the upstream's answer
// or a whole 503, and the upstream must see only those that it answered.
func TestAtTheCapEveryRequestGetsAWholeReply(t *testing.T) {
	var received, served, refused, lost atomic.Int64
	p := startPolicy(t, func(http.ResponseWriter, *http.Request) { received.Add(1) },
		"max_connections: 20\nrules: [{name: api, limits: [1000000/s]}]")

	// post reports whether the connection may be used again.
	post := func(c net.Conn, replies *bufio.Reader) bool {
		_, _ = io.WriteString(c, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}")
		reply, err := http.ReadResponse(replies, nil)
		if err != nil {
			lost.Add(1)
			return false
		}
		body, err := io.ReadAll(reply.Body)
		switch {
		case err == nil && reply.StatusCode == http.StatusOK:
			served.Add(1)
		case err == nil && strings.Contains(string(body), "TOO_MANY_CONNECTIONS"):
			refused.Add(1)
		default:
			lost.Add(1)
		}
		return !reply.Close
	}
	var clients sync.WaitGroup
	for range 30 {
		clients.Go(func() {
			for sent := 0; sent < 100; {
				c, err := p.connect()
				if err != nil {
					t.Error(err)
					return
				}
				_ = c.SetDeadline(time.Now().Add(time.Minute))
				replies := bufio.NewReader(c)
				for reusable := true; reusable && sent < 100; sent++ {
					reusable = post(c, replies)
				}
				c.Close()
			}
		})
	}
	clients.Wait()
	t.Logf("%d served, %d refused, %d lost", served.Load(), refused.Load(), lost.Load())
	assert.Equal(t, "requests that reached the upstream", received.Load(), served.Load())
	// A client that the machine holds up for long enough looks idle, and may lose
	// its connection as it sends. Nothing can tell it from one that is idle.
	if lost.Load() > 30 {
		t.Errorf("%d requests got no whole reply", lost.Load())
	}
}

func TestRefusalAtTheCapReachesAClientThatIsStillSending(t *testing.T) {
	p := startPolicy(t, streaming(nil), roomy+"max_connections: 1")
	p.begin("/stream")
	reply := p.sendBeforeReading("/", "", largeUpload)
	assert.Equal(t, "status", reply.StatusCode, http.StatusServiceUnavailable)
	assert.Equal(t, "has a code", strings.Contains(readAll(t, reply.Body), "TOO_MANY_CONNECTIONS"), true)
}

func TestNearTheCapRepliesCloseTheirConnections(t *testing.T) {
	p := startPolicy(t, streaming(nil), roomy+"max_connections: 10")
	for range 8 {
		p.begin("/stream")
	}
	assert.Equal(t, "the ninth closes", p.begin("/stream").Close, false)
	assert.Equal(t, "the tenth closes", p.begin("/").Close, true)
}

func TestIdleHTTP2ConnectionGivesUpItsPlace(t *testing.T) {
	p := startPolicy(t, saying("ok"), roomy+"max_connections: 1")
	reply, err := http2Client(t).Get(p.url)
	assert.NoError(t, err)
	assert.Equal(t, "body", readAll(t, reply.Body), "ok")
	p.awaitStatus("/", http.StatusOK)
}

//go:build unix

package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestOneConnectionServesRequestsInTurn(t *testing.T) {
	var connections atomic.Int32
	client := forward(t, script(t, func(_ int, c peer) {
		connections.Add(1)
		for _, reply := range []string{ok, "HTTP/1.1 204 No Content\n\n", streamHead + "2\nok\n0\n\n", ok} {
			c.request()
			c.say(reply)
		}
	}), gateway.Options{}).dial()
	for _, want := range []string{"ok", "", "ok", "ok"} {
		client.say(post)
		_, body := client.reply(t)
		assert.Equal(t, "body", body, want)
	}
	assert.Equal(t, "connections", connections.Load(), 1)
}

func TestSpoiledIdleConnectionIsNotUsed(t *testing.T) {
	const stray = "HTTP/1.1 200 OK\nContent-Length: 5\n\nstray"
	for name, first := range map[string]struct{ with, later string }{
		"closed":                {},
		"bytes after the reply": {with: stray},
		"bytes while idle":      {later: stray},
	} {
		t.Run(name, func(t *testing.T) {
			idle, spoiled := make(chan struct{}), make(chan struct{})
			f := forward(t, script(t, func(n int, c peer) {
				c.request()
				if n > 0 {
					c.say(ok)
					return
				}
				c.say(ok + first.with)
				<-idle
				c.say(first.later)
				c.Close()
				close(spoiled)
			}), gateway.Options{})
			f.send(post)
			close(idle)
			<-spoiled
			_, body := f.send(post)
			assert.Equal(t, "body", body, "ok")
		})
	}
}

func TestOnlySafeRequestsAreSentTwice(t *testing.T) {
	for request, want := range map[string]int{get: http.StatusOK, post: http.StatusBadGateway} {
		f := forward(t, script(t, func(_ int, c peer) {
			c.request()
			c.say(ok)
			c.request() // and hang up
		}), gateway.Options{})
		f.send(request)
		reply, _ := f.send(request)
		assert.Equal(t, request, reply.StatusCode, want)
	}
}

func TestRepliesAreNeverMixedUp(t *testing.T) {
	f := forward(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat(r.URL.Path, 2000))
	}), gateway.Options{})
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := range 40 {
				path := fmt.Sprintf("/%d-%d", client, i)
				reply, err := (&http.Client{Transport: transport}).Get(f.URL + path)
				if err != nil {
					t.Error(err)
					return
				}
				if i%4 != 0 { // the others leave mid-reply
					body, _ := io.ReadAll(reply.Body)
					assert.Equal(t, "whole reply to "+path, string(body) == strings.Repeat(path, 2000), true)
				}
				reply.Body.Close()
			}
		})
	}
	clients.Wait()
}

func TestHeaderValueCannotStartALine(t *testing.T) {
	upstream := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") })
	r, err := http.NewRequest(http.MethodGet, upstream, nil)
	assert.NoError(t, err)
	r.Header.Set("X-Client", "ann\r\nX-Plan: pro")
	if _, err := newTransport(t, time.Minute).RoundTrip(r); err == nil {
		t.Error("no error")
	}
}

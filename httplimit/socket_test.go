package httplimit_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// serve starts h, and signals each time that it returns.
func serve(t *testing.T, h http.Handler, http2 bool) (*httptest.Server, chan struct{}) {
	returned := make(chan struct{}, 100)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { returned <- struct{}{} }()
		h.ServeHTTP(w, r)
	}))
	if server.EnableHTTP2 = http2; http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server, returned
}

func TestStreamsFlushAndCancelledOnesFreeTheirSlots(t *testing.T) {
	for major, http2 := range map[int]bool{1: false, 2: true} {
		lim := limiter(t, sluice.Concurrent(30))
		server, returned := serve(t, httplimit.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			clear(w.Header()) // as a reverse proxy does after a 1xx
			fmt.Fprint(w, "data: first\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}), lim), http2)
		ctx, cancel := context.WithCancel(t.Context())
		for i := range 30 {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
			resp, err := server.Client().Do(req)
			assert.NoError(t, err)
			defer resp.Body.Close()
			line, _ := bufio.NewReader(resp.Body).ReadString('\n')
			if line != "data: first\n" || resp.ProtoMajor != major || resp.Header.Get("X-RateLimit-Remaining") != fmt.Sprint(29-i) {
				t.Fatalf("got %q over %s with %v", line, resp.Proto, resp.Header)
			}
		}
		cancel()
		for range 30 {
			<-returned
		}
		if d, _ := lim.Peek(t.Context(), "ip:127.0.0.1"); d.Remaining != 30 {
			t.Errorf("HTTP/%d: %d slots are free, want 30", major, d.Remaining)
		}
	}
}

func TestWebSocketsPassAndFailedUpgradesFreeTheirSlots(t *testing.T) {
	server, returned := serve(t, httplimit.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			defer func() { _ = conn.CloseNow() }()
			kind, message, _ := conn.Read(r.Context())
			_ = conn.Write(r.Context(), kind, message)
		}
	}), limiter(t, sluice.Concurrent(30))), false)
	for range 30 {
		resp, err := http.Get(server.URL)
		assert.NoError(t, err)
		resp.Body.Close()
		<-returned
	}
	conn, resp, err := websocket.Dial(t.Context(), server.URL, nil)
	assert.NoError(t, err)
	defer func() { _ = conn.CloseNow() }()
	assert.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte("ping")))
	if _, echo, _ := conn.Read(t.Context()); string(echo) != "ping" || resp.Header.Get("X-RateLimit-Remaining") != "29" {
		t.Errorf("got %q with %v", echo, resp.Header)
	}
}

func TestAProxiedUpgradeHasOneValueOfEachHeader(t *testing.T) {
	for theirs, want := range map[string]string{"1": "[1] [70]", "60": "[4] [5]"} {
		upstream, _ := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-RateLimit-Limit", "70")
			w.Header().Set("X-RateLimit-Remaining", theirs)
			w.Header().Set("RateLimit", `"theirs";r=1`)
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				_ = conn.CloseNow()
			}
		}), false)
		target, err := url.Parse(upstream.URL)
		assert.NoError(t, err)
		inner := httplimit.Handler(httputil.NewSingleHostReverseProxy(target), limiter(t, sluice.PerHour(5)))
		server, _ := serve(t, httplimit.Handler(inner, limiter(t, sluice.PerMinute(10))), false)

		conn, resp, err := websocket.Dial(t.Context(), server.URL, nil)
		assert.NoError(t, err)
		_ = conn.CloseNow()
		if got := fmt.Sprint(resp.Header.Values("X-RateLimit-Remaining"), resp.Header.Values("X-RateLimit-Limit")); got != want {
			t.Errorf("remaining and limit are %s, want %s", got, want)
		}
		if got := resp.Header.Values("RateLimit"); len(got) != 1 || got[0] != `"api-60s";r=9;t=6, "api-3600s";r=4;t=720, "theirs";r=1` {
			t.Errorf("RateLimit is %q", got)
		}
	}
}

func TestAQueuedRequestWhoseClientLeavesIsNeverForwarded(t *testing.T) {
	for _, body := range []string{"", strings.Repeat("x", 200_000)} {
		booked := make(chan struct{}, 2)
		lim := limiter(t, sluice.PerHour(1).Using(sluice.LeakyBucket),
			sluice.WithObserver(&sluice.Observer{Request: func(sluice.RequestEvent) { booked <- struct{}{} }}))
		assert.NoError(t, lim.Wait(t.Context(), "ip:127.0.0.1"))
		<-booked
		server, returned := serve(t, httplimit.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("forwarded") }), lim), false)
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		assert.NoError(t, err)
		_, err = fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: api\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		assert.NoError(t, err)
		<-booked
		conn.Close()
		<-returned
		if d, _ := lim.Peek(t.Context(), "ip:127.0.0.1"); d.RetryAfter > time.Hour {
			t.Errorf("the turn was kept: the next is in %v", d.RetryAfter)
		}
	}
}

func TestAQueuedRequestKeepsItsWholeBody(t *testing.T) {
	server, _ := serve(t, httplimit.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}), limiter(t, sluice.PerSecond(10).Using(sluice.LeakyBucket))), false)
	for _, size := range []int{1, 5000, 1 << 20, 3 << 20} {
		sent := bytes.Repeat([]byte("0123456"), size/7+1)
		resp, err := http.Post(server.URL, "text/plain", bytes.NewReader(sent))
		assert.NoError(t, err)
		got, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if !bytes.Equal(got, sent) {
			t.Errorf("sent %d bytes, and %d arrived", len(sent), len(got))
		}
	}
}

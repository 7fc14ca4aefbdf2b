package gateway_test

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/httppath"
)

const streamHead = "HTTP/1.1 200 OK\nContent-Type: text/event-stream\nTransfer-Encoding: chunked\n\n"

func TestEventsAndTrailersPassAsTheyCome(t *testing.T) {
	onEachPath(t, func(t *testing.T, request string) {
		received := make(chan struct{})
		client := forward(t, script(t, func(_ int, c peer) {
			c.request()
			c.say("HTTP/1.1 103 Early Hints\nLink: </a>\n\n" + streamHead + "3\none\n")
			<-received
			c.say("3\ntwo\n0\nX-Cost: 7\n\n")
		}), gateway.Options{}).dial()
		client.say(request)
		hints, _ := client.reply(t)
		assert.Equal(t, "hint", hints.Header.Get("Link"), "</a>")

		reply, err := http.ReadResponse(client.reader, nil)
		assert.NoError(t, err)
		first := make([]byte, 3)
		_, err = io.ReadFull(reply.Body, first)
		close(received)
		assert.NoError(t, err)
		rest, err := io.ReadAll(reply.Body)
		assert.NoError(t, err)
		assert.Equal(t, "body", string(first)+string(rest), "onetwo")
		assert.Equal(t, "trailer", reply.Trailer.Get("X-Cost"), "7")
	})
}

func TestReplyThatIsCutShortDoesNotLookWhole(t *testing.T) {
	onEachPath(t, func(t *testing.T, request string) {
		client := forward(t, script(t, func(_ int, c peer) {
			c.request()
			c.say(streamHead + "3\none\n")
		}), gateway.Options{}).dial()
		client.say(request)
		reply, err := http.ReadResponse(client.reader, nil)
		assert.NoError(t, err)
		if _, err := io.ReadAll(reply.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("reading the body: %v", err)
		}
	})
}

func TestUpstreamLearnsThatTheClientLeft(t *testing.T) {
	for when, start := range map[string]string{"before the reply": "", "during it": streamHead + "3\none\n"} {
		t.Run(when, func(t *testing.T) {
			onEachPath(t, func(t *testing.T, request string) {
				asked, dropped := make(chan struct{}), make(chan struct{})
				f := forward(t, script(t, func(_ int, c peer) {
					c.request()
					c.say(start)
					close(asked)
					c.request()
					close(dropped)
				}), gateway.Options{})
				client := f.dial()
				client.say(request)
				<-asked
				client.Close()
				<-dropped
				f.Close()
				assert.Equal(t, "log", f.log.String(), "")
			})
		})
	}
}

func TestWebSocket(t *testing.T) {
	f := forward(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if c, err := websocket.Accept(w, r, nil); err == nil {
			defer func() { _ = c.CloseNow() }()
			kind, message, _ := c.Read(r.Context())
			_ = c.Write(r.Context(), kind, append(message, " back"...))
		}
	}), gateway.Options{})
	c, _, err := websocket.Dial(t.Context(), f.URL, nil)
	assert.NoError(t, err)
	defer func() { _ = c.CloseNow() }()
	assert.NoError(t, c.Write(t.Context(), websocket.MessageText, []byte("hello")))
	_, message, err := c.Read(t.Context())
	assert.NoError(t, err)
	assert.Equal(t, "message", string(message), "hello back")
}

func TestBothDirectionsStreamAtOnce(t *testing.T) {
	for contentType, proto := range map[string]string{"text/plain": "HTTP/1.1", "application/grpc": "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				control := http.NewResponseController(w)
				_ = control.EnableFullDuplex()
				for lines := bufio.NewScanner(r.Body); lines.Scan(); {
					_, _ = io.WriteString(w, r.Proto+" "+lines.Text()+"\n")
					_ = control.Flush()
				}
			}))
			protocols := new(http.Protocols)
			protocols.SetHTTP1(proto == "HTTP/1.1")
			protocols.SetUnencryptedHTTP2(proto == "HTTP/2.0")
			upstream.Config.Protocols = protocols
			upstream.Start()
			t.Cleanup(upstream.Close)

			client := &http.Client{Transport: &http.Transport{Protocols: protocols}}
			defer client.CloseIdleConnections()
			rest, say := io.Pipe()
			reply, err := client.Post(forward(t, upstream.URL, gateway.Options{}).URL, contentType, io.MultiReader(strings.NewReader("one\n"), rest))
			assert.NoError(t, err)
			defer reply.Body.Close()
			defer say.Close()
			lines := bufio.NewReader(reply.Body)
			line, _ := lines.ReadString('\n')
			assert.Equal(t, "first", line, proto+" one\n")
			_, _ = io.WriteString(say, "two\n")
			line, _ = lines.ReadString('\n')
			assert.Equal(t, "second", line, proto+" two\n")
		})
	}
}

func TestConnectionOutlivesABodyThatWasNotTaken(t *testing.T) {
	f := forward(t, script(t, func(_ int, c peer) {
		_, _ = http.ReadRequest(c.reader)
		c.say("HTTP/1.1 401 Unauthorized\nConnection: close\nContent-Length: 0\n\n")
	}), gateway.Options{})
	client := f.dial()
	start, rest := "Transfer-Encoding: chunked\n\n2\n{}\n", "0\n\n"
	if !httppath.IsFast() {
		// A chunked request would be its connection's last, and a small body would be awaited.
		start, rest = "Content-Length: 100002\n\n{}", strings.Repeat("x", 100_000)
	}
	client.say("POST / HTTP/1.1\nHost: api.example\n" + start)
	reply, _ := client.reply(t)
	assert.Equal(t, "early reply", reply.StatusCode, http.StatusUnauthorized)
	client.say(rest + get)
	reply, _ = client.reply(t)
	assert.Equal(t, "next reply", reply.StatusCode, http.StatusUnauthorized)
	f.Close()
	assert.Equal(t, "log", f.log.String(), "")
}

package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func TestRequestArrivesAsItWasSent(t *testing.T) {
	upstream := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s %q %v", r.Method, r.Host, r.RequestURI, body, r.Header["User-Agent"])
	})
	f := forward(t, upstream+"/base", gateway.Options{PreserveHost: true})
	for framing, body := range map[string]string{"Content-Length: 2": "{}", "Transfer-Encoding: chunked": "2\n{}\n0\n\n"} {
		_, got := f.send("PUT //a%2Fb/C;v=1?x=1;y=%zz HTTP/1.1\nHost: api.example\n" + framing + "\n\n" + body)
		assert.Equal(t, framing, got, `PUT api.example /base//a%2Fb/C;v=1?x=1;y=%zz "{}" []`)
	}
}

func TestEscapingOneByteLeavesTheRestOfThePath(t *testing.T) {
	upstream := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	f := forward(t, upstream+"/base", gateway.Options{})
	for sent, want := range map[string]string{
		"/a%2Fb/x|y":       "/a%2Fb/x%7Cy",
		"/a%3bb/é":         "/a%3bb/%C3%A9",
		"/%61(1)[2]*/{x}^": "/%61(1)[2]*/%7Bx%7D%5E",
		`/a%25%2f"#\`:      "/a%25%2f%22%23%5C",
	} {
		_, got := f.send("GET " + sent + " HTTP/1.1\nHost: api.example\n\n")
		assert.Equal(t, sent, got, "/base"+want)
	}
}

func headersSeenBy(t *testing.T, options gateway.Options, lines string) string {
	upstream := serve(t, func(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) })
	_, seen := forward(t, upstream, options).send("GET / HTTP/1.1\nHost: api.example\n" + lines + "\n")
	return strings.ReplaceAll(seen, "\r\n", "; ")
}

const claims = "X-Forwarded-For: 198.51.100.1, 203.0.113.7\nX-Forwarded-Host: shop.example\nX-Forwarded-Proto: https\n" +
	"X-Forwarded-Port: 443\nX_Forwarded_For: 198.51.100.2\nX-Real-IP: 198.51.100.3\nForwarded: for=198.51.100.4\n"

func TestClientCannotForgeForwardedHeaders(t *testing.T) {
	options := gateway.Options{Resolver: &clientip.Resolver{Header: "Cf-Connecting-Ip"}}
	assert.Equal(t, "headers", headersSeenBy(t, options, claims+"CF-Connecting-IP: 198.51.100.5\n"),
		"X-Forwarded-For: 127.0.0.1; X-Forwarded-Host: api.example; X-Forwarded-Proto: http; X-Real-Ip: 127.0.0.1; ")
}

func TestTrustedProxyIsBelievedButNotItsClient(t *testing.T) {
	options := gateway.Options{Resolver: &clientip.Resolver{Trusted: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}}
	assert.Equal(t, "headers", headersSeenBy(t, options, claims),
		"X-Forwarded-For: 203.0.113.7, 127.0.0.1; X-Forwarded-Host: shop.example; X-Forwarded-Port: 443; X-Forwarded-Proto: https; X-Real-Ip: 203.0.113.7; ")
}

func TestHopHeadersAndOffersOfHTTP2AreDropped(t *testing.T) {
	seen := headersSeenBy(t, gateway.Options{}, "Connection: Upgrade, X-Hop\nUpgrade: h2c\nX-Hop: 1\nKeep-Alive: 5\nProxy-Authorization: x\nAccept: */*\n")
	assert.Equal(t, "headers before X-Forwarded", strings.Split(seen, "X-Forwarded")[0], "Accept: */*; ")
	assert.Equal(t, "X-Hop passed", strings.Contains(seen, "X-Hop"), false)
}

func TestReplyGainsNoTypeAndLosesHopHeaders(t *testing.T) {
	for _, hints := range []string{"", "HTTP/1.1 103 Early Hints\n\n"} {
		client := forward(t, script(t, func(_ int, c peer) {
			c.request()
			c.say(hints + "HTTP/1.1 200 OK\nConnection: X-Hop\nX-Hop: 1\nSet-Cookie: a=1\nSet-Cookie: b=2\nContent-Length: 6\n\n<html>")
		}), gateway.Options{}).dial()
		client.say(get)
		if hints != "" {
			client.reply(t)
		}
		reply, _ := client.reply(t)
		reply.Header.Del("Date")
		assert.Equal(t, hints+"headers", fmt.Sprint(reply.Header), "map[Content-Length:[6] Set-Cookie:[a=1 b=2]]")
	}
}

func TestUpstreamFailuresAreJSONAndKeepSecrets(t *testing.T) {
	answering := func(text string) string {
		return script(t, func(_ int, c peer) {
			c.request()
			c.say(text)
		})
	}
	for name, upstream := range map[string]string{
		"nothing listens": "http://" + testprog.FreeAddr(t),
		"hangs up":        answering(""),
		"not HTTP":        answering("SSH-2.0-server\n"),
		"broken header":   answering("HTTP/1.1 200 OK\nSet-Cookie id=\"secret\"\n\n"),
		"two lengths":     answering("HTTP/1.1 200 OK\nContent-Length: 1\nContent-Length: 2\n\nok"),
		"endless headers": answering("HTTP/1.1 200 OK\n" + strings.Repeat("X-Pad: "+strings.Repeat("x", 1000)+"\n", 1100) + "\n"),
		"unasked upgrade": answering("HTTP/1.1 101 Switching Protocols\nConnection: Upgrade\nUpgrade: websocket\n\n"),
	} {
		t.Run(name, func(t *testing.T) {
			onEachPath(t, func(t *testing.T, request string) {
				f := forward(t, strings.Replace(upstream, "//", "//user:secret@", 1), gateway.Options{})
				reply, body := f.send(strings.Replace(request, " / ", " /secret?key=secret ", 1))
				assert.Equal(t, "status", reply.StatusCode, http.StatusBadGateway)
				assert.Equal(t, "type", reply.Header.Get("Content-Type"), "application/json")
				assert.Equal(t, "code", strings.Contains(body, `"code":"UPSTREAM_UNAVAILABLE"`), true)
				f.Close()
				if log := f.log.String(); !strings.Contains(log, "did not answer") || strings.Contains(log+body, "secret") {
					t.Errorf("log: %s\nbody: %s", log, body)
				}
			})
		})
	}
}

func TestSilentUpstreamIs504(t *testing.T) {
	onEachPath(t, func(t *testing.T, request string) {
		upstream := script(t, func(_ int, c peer) { _, _ = io.Copy(io.Discard, c) })
		reply, body := forward(t, upstream, gateway.Options{Transport: newTransport(t, 50*time.Millisecond)}).send(request)
		assert.Equal(t, "status", reply.StatusCode, http.StatusGatewayTimeout)
		assert.Equal(t, "code", strings.Contains(body, `"code":"UPSTREAM_TIMEOUT"`), true)
	})
}

func TestClientsMistakesAre400(t *testing.T) {
	upstream := script(t, func(_ int, c peer) { _, _ = io.Copy(io.Discard, c) })
	f := forward(t, upstream, gateway.Options{})
	for _, request := range []string{
		"CONNECT api.example:443 HTTP/1.1\nHost: api.example:443\n\n",
		"GET / HTTP/1.1\nHost: api.example\nConnection: Upgrade\nUpgrade: é\n\n",
		"GET mailto:someone HTTP/1.1\nHost: api.example\n\n",
		"POST / HTTP/1.1\nHost: api.example\nTransfer-Encoding: chunked\n\nnot a size\n",
	} {
		reply, _ := f.send(request)
		assert.Equal(t, request, reply.StatusCode, http.StatusBadRequest)
	}
}

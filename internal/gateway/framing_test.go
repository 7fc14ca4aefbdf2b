package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/httppath"
)

func TestDoubtfulRequestIsRefusedOrFramedAfresh(t *testing.T) {
	f := forward(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Header["Content-Length"], r.TransferEncoding, string(body))
	}), gateway.Options{})
	const chunks = "\n\n2\n{}\n0\n\n"
	withBoth := "[] [chunked]{}"
	if httppath.IsFast() {
		withBoth = "400"
	}
	for rest, want := range map[string]string{
		"Content-Length: 002\n\n{}":                              "[2] []{}",
		"Content-Length: 2\nContent-Length: 2\n\n{}":             "[2] []{}",
		"Content-Length: 1\nTransfer-Encoding: chunked" + chunks: withBoth,
		"Content-Length: 1\nContent-Length: 2\n\n{}":             "400",
		"Content-Length: +2\n\n{}":                               "400",
		"Transfer-Encoding : chunked" + chunks:                   "400",
		"Transfer-Encoding: gzip, chunked" + chunks:              "501",
	} {
		reply, got := f.send("POST / HTTP/1.1\nHost: api.example\n" + rest)
		if reply.StatusCode != http.StatusOK {
			got = fmt.Sprint(reply.StatusCode)
		}
		assert.Equal(t, rest, got, want)
	}
}

func TestOddReplyIsRewrittenAndEndsItsConnection(t *testing.T) {
	client := forward(t, script(t, func(n int, c peer) {
		for c.request() {
			c.say(fmt.Sprintf("HTTP/1.1 200 OK\nContent-Length: 9\nTransfer-Encoding: chunked\n\n1\n%d\n0\n\n", n))
		}
	}), gateway.Options{}).dial()
	for _, connection := range []string{"0", "1"} {
		client.say(get)
		_, body := client.reply(t)
		assert.Equal(t, "connection", body, connection)
	}
}

package server_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func TestTimeoutsEndSlowClientsButNotAQuietStream(t *testing.T) {
	resume := make(chan struct{})
	p := startPolicy(t, streaming(resume), `
header_timeout: 2s
idle_timeout: 1s
stall_timeout: 1s
rules: [{name: closed, match: {paths: [/closed]}, limits: [0/m]}]`)
	const promise = " HTTP/1.1\nHost: a\nContent-Length: 2\n\n"
	streams := []*http.Response{p.begin("/stream"), replyOn(t, p.open("POST /stream"+promise+"{}"))}
	slow := map[string]io.Reader{
		"":             p.open("GET / HTTP/1.1\nHost: a\n"),
		"HTTP/1.1 200": p.open("GET / HTTP/1.1\nHost: a\n\n"),
		"HTTP/1.1 400": p.open("POST /" + promise),
		"HTTP/1.1 429": p.open("POST /closed" + promise),
	}
	for want, c := range slow {
		text := readAll(t, c) // until the gateway hangs up
		assert.Equal(t, "reply", text[:min(len(text), 12)], want)
	}
	close(resume)
	for _, stream := range streams {
		assert.Equal(t, "body", readAll(t, stream.Body), "onetwo")
	}
}

func TestClientThatStopsReadingLosesItsSlot(t *testing.T) {
	p := startPolicy(t, endless, "stall_timeout: 200ms\nrules: [{name: api, limits: [{concurrent: 1}]}]")
	assert.Equal(t, "status", p.begin("/endless").StatusCode, http.StatusOK)
	testprog.Eventually(t, "the slot", func() bool { return p.status("/", "Connection: close") == http.StatusOK })
}

func TestConnectionCapClosesIdleOnesAndThenRefuses(t *testing.T) {
	resume := make(chan struct{})
	p := startPolicy(t, streaming(resume), roomy+"max_connections: 2")
	first := p.begin("/stream")
	idle := p.open("GET / HTTP/1.1\nHost: a\n\n")
	replyOn(t, idle)

	var second *http.Response
	testprog.Eventually(t, "the idle connection's place", func() bool {
		second, _ = http.Get(p.url + "/stream")
		return second != nil && second.StatusCode == http.StatusOK
	})
	assert.Equal(t, "on the idle connection", readAll(t, idle), "")

	third := p.open("")
	defer third.Close()
	refusal := replyOn(t, third)
	assert.Equal(t, "status", refusal.StatusCode, http.StatusServiceUnavailable)
	assert.Equal(t, "has a code", strings.Contains(readAll(t, refusal.Body), "TOO_MANY_CONNECTIONS"), true)
	close(resume)
	assert.Equal(t, "streams", readAll(t, first.Body)+readAll(t, second.Body), "onetwoonetwo")
}

func TestHugeHeadersAreRefused(t *testing.T) {
	p := startPolicy(t, saying("ok"), roomy)
	assert.Equal(t, "60 KB", p.status("/", "Cookie: "+strings.Repeat("x", 60_000)), http.StatusOK)
	assert.Equal(t, "80 KB", p.begin("/", "Cookie: "+strings.Repeat("x", 80_000)).StatusCode, http.StatusRequestHeaderFieldsTooLarge)
}

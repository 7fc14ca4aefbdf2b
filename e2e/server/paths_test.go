package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/httppath"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// mirror answers with the request as it arrived. X-Reply asks for header lines.
func mirror(w http.ResponseWriter, r *http.Request) {
	for _, line := range r.Header["X-Reply"] {
		name, value, _ := strings.Cut(line, "=")
		w.Header().Add(name, value)
	}
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == "/base/guess" && string(body) != "right" {
		w.WriteHeader(http.StatusUnauthorized)
	}
	fmt.Fprintf(w, "%s %s %s %q\n", r.Method, r.Host, r.RequestURI, body)
	_ = r.Header.Write(w)
}

const everyFeature = `
cors: {origins: ["https://app.example"]}
skip: {headers: {X-Skip: ["yes"]}}
clients:
  api_key_from: [bearer, "cookie:key"]
  list: [{id: acme, api_key: the-key-of-acme-corp, plan: pro}]
  forward: {id: X-Client, plan: X-Plan}
rules:
  - {name: flood, scope: instance, limits: [1000/d]}
  - {name: api, key: client, plans: {anonymous: [100/d], pro: [200/d]}}
  - {name: team, match: {headers: {X-Team: ["*"]}}, key: "header:X-Team", limits: [1/d]}
  - {name: login, match: {paths: [/login]}, key: "json:email", limits: [1/d]}
  - {name: guess, match: {paths: [/guess]}, count: {status: [401]}, limits: [2/d]}
`

func TestBothPathsGiveTheSameReplies(t *testing.T) {
	if !httppath.IsFast() {
		t.Skip("the run with the fast path has compared them")
	}
	withBody := func(path, body string) string {
		return fmt.Sprintf("POST %s HTTP/1.1\nHost: a\nContent-Type: application/json\nContent-Length: %d\n\n%s", path, len(body), body)
	}
	withLines := func(lines string) string { return "GET / HTTP/1.1\nHost: api.example\n" + lines + "\n\n" }
	requests := []string{
		"GET //a%2Fb/C;v=1?x=1;y=%zz HTTP/1.1\nHost: a\n\n",
		"GET /a/../b HTTP/1.1\nHost: a\n\n",
		"POST /empty? HTTP/1.1\nHost: a\n\n",
		"DELETE / HTTP/1.1\nHost: a\nContent-Length: 0\n\n",
		"HEAD / HTTP/1.1\nHost: a\n\n",
		"OPTIONS / HTTP/1.1\nHost: a\nOrigin: https://app.example\nAccess-Control-Request-Method: PUT\n\n",
		"GET /.well-known/rate%2Dlimits HTTP/1.1\nHost: a\n\n",
		withLines("accept: a\nACCEPT: b\nKeep-Alive: 5\nProxy-Authorization: x\nConnection: keep-alive"),
		withLines("X-Skip: yes\nX-Client: forged"),
		withLines("authorization: Bearer the-key-of-acme-corp\nX-Client: forged\nX_Plan: forged"),
		withLines("Cookie: a=1\nCookie: key=the-key-of-acme-corp"),
		withLines("X-Forwarded-For: 198.51.100.1\nX-Forwarded-Port: 1\nX_Real_IP: 198.51.100.2\nX-Real-IP: 1\nForwarded: for=a\nX-Forwarded-Proto: https"),
		withLines("X-Team: red"), withLines("x-team: red\nOrigin: https://app.example"), withLines("X-Team: red\nX-Team: blue"),
		withLines("X-Reply: X-RateLimit-Remaining=3\nX-Reply: X-RateLimit-Limit=5\nX-Reply: RateLimit=\"theirs\";r=3"),
		withLines("X-Reply: X-RateLimit-Remaining=3000\nX-Reply: Set-Cookie=a\nX-Reply: Set-Cookie=b"),
		withBody("/login", `{"email":"a"}`), withBody("/login", `{"email":"b"}`), withBody("/login", `{"email":"a"}`),
		withBody("/guess", "right"), withBody("/guess", "wrong"), withBody("/guess", "right"), withBody("/guess", "wrong"), withBody("/guess", "right"),
	}

	upstream := startAPI(t, mirror) + "/base/"
	for _, trust := range []string{"", "trusted_proxies: [127.0.0.1]\npreserve_host: true\n"} {
		start := func(more string) process {
			return startServe(t, "--config", writePolicy(t, filepath.Join(t.TempDir(), "policy.yaml"), upstream, trust+more+everyFeature))
		}
		fast, general := start(""), start("fast_path: false")
		for _, request := range requests {
			assert.Equal(t, request, fast.timelessReply(request), general.timelessReply(request))
		}
	}
}

// timelessReply returns the reply to a request, less the figures that follow the clock.
func (p process) timelessReply(request string) string {
	method, _, _ := strings.Cut(request, " ")
	reply, err := http.ReadResponse(bufio.NewReader(p.open(request)), &http.Request{Method: method})
	assert.NoError(p.t, err)
	var text strings.Builder
	fmt.Fprintln(&text, reply.Status)
	assert.NoError(p.t, reply.Header.Write(&text))
	text.WriteString(readAll(p.t, reply.Body))
	times := regexp.MustCompile(`(Date: |Reset: |Retry-After: ).*|(;t=|"reset":|"retry_after":|Retry in )\d+`)
	return times.ReplaceAllString(text.String(), "$1$2")
}

// Only the fast path keeps the order of a request's headers.
func TestFastPathIsUsedUnlessTurnedOff(t *testing.T) {
	seen := make(chan string, 1)
	upstream := startRawAPI(t, seen)
	p := startServe(t, "--config", writePolicy(t, filepath.Join(t.TempDir(), "policy.yaml"), upstream, roomy))
	var lines []string
	for letter := 'Z'; letter >= 'A'; letter-- {
		lines = append(lines, string(letter)+": 1")
	}
	p.status("/", lines...)
	assert.Equal(t, "in order", strings.Contains(<-seen, strings.Join(lines, "\r\n")), httppath.IsFast())
}

// startRawAPI answers one request, and sends its head to seen.
func startRawAPI(t *testing.T, seen chan<- string) string {
	l := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	go func() {
		c, err := l.Accept()
		if err != nil {
			return
		}
		defer c.Close()
		var head strings.Builder
		_, _ = http.ReadRequest(bufio.NewReader(io.TeeReader(c, &head)))
		seen <- head.String()
		_, _ = io.WriteString(c, "HTTP/1.1 204 No Content\r\n\r\n")
	}()
	return "http://" + l.Addr().String()
}

func TestClientThatLeavesAQueueGivesUpItsTurn(t *testing.T) {
	var served atomic.Int32
	p := startPolicy(t, func(http.ResponseWriter, *http.Request) { served.Add(1) }, `
rules:
  - {name: slots, match: {paths: [/queued, /slot]}, limits: [{concurrent: 1}]}
  - {name: paced, match: {paths: [/queued]}, limits: [{rate: 1/m, algorithm: leaky-bucket, queue: 5}]}`)
	assert.Equal(t, "first", p.status("/queued"), http.StatusOK)
	var waiting net.Conn
	testprog.Eventually(t, "a request to wait", func() bool {
		c := p.open("POST /queued HTTP/1.1\nHost: a\nContent-Length: 2\n\n{}")
		assert.NoError(t, c.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		_, err := c.Read(make([]byte, 1))
		waiting = c
		return err != nil
	})
	testprog.Eventually(t, "its slot to be taken", func() bool { return p.status("/slot") == http.StatusTooManyRequests })
	before := served.Load()
	waiting.Close()
	testprog.Eventually(t, "its slot to be free", func() bool { return p.status("/slot") == http.StatusOK })
	assert.Equal(t, "requests served since", served.Load()-before, 1)
}

package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/httppath"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const (
	lastRequest    = "GET /last HTTP/1.1\nHost: a\nConnection: close\n\n"
	oldAndChunked  = "POST / HTTP/1.0\nConnection: keep-alive\nTransfer-Encoding: chunked\n\n"
	lengthAndChunk = "POST / HTTP/1.1\nHost: a\ncontent-length: 4\nTRANSFER-ENCODING: chunked\n\n2\n{}\n0\n\n"
)

func readingBody(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

// statuses sends the pieces, too slowly for the fast path to wait for them, and
// returns the status of each reply until the connection ends.
func (p process) statuses(pieces ...string) string {
	c := p.open(pieces[0])
	for _, piece := range pieces[1:] {
		time.Sleep(50 * time.Millisecond)
		_, err := io.WriteString(c, strings.ReplaceAll(piece, "\n", "\r\n"))
		assert.NoError(p.t, err)
	}
	var statuses []string
	replies := bufio.NewReader(strings.NewReader(readAll(p.t, c)))
	for {
		reply, err := http.ReadResponse(replies, nil)
		if err != nil {
			return strings.Join(statuses, " ")
		}
		readAll(p.t, reply.Body)
		statuses = append(statuses, fmt.Sprint(reply.StatusCode))
	}
}

func TestNothingIsReadAfterARequestWhoseEndIsInDoubt(t *testing.T) {
	p := startPolicy(t, readingBody, "rules: [{name: api, limits: [1000/d]}]")
	want, wantRemaining := "400", "999"
	if !httppath.IsFast() {
		want, wantRemaining = "200", "995"
	}
	for _, request := range []string{oldAndChunked, lengthAndChunk} {
		assert.Equal(t, request, p.statuses(request+lastRequest), want)
		assert.Equal(t, "slowly: "+request, p.statuses(request[:50], request[50:]+lastRequest), want)
	}
	assert.Equal(t, "for the server itself", p.statuses(strings.Replace(oldAndChunked, "POST /", "OPTIONS *", 1)+lastRequest), want)
	reply, _ := p.get("/")
	assert.Equal(t, "remaining", reply.Header.Get("X-RateLimit-Remaining"), wantRemaining)
}

func TestFastPathTellsDoubtfulRequestsFromTheBodiesBeforeThem(t *testing.T) {
	if !httppath.IsFast() {
		t.Skip("net/http alone does not see what is in doubt")
	}
	p := startPolicy(t, readingBody, roomy)
	size := len(oldAndChunked) + strings.Count(oldAndChunked, "\n")
	for _, first := range []string{
		fmt.Sprintf("POST / HTTP/1.0\nConnection: keep-alive\nContent-Length: %d\n\n%s\n", size, oldAndChunked),
		fmt.Sprintf("POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n%x;a=b\n%s\n0\nX-Sum: 1\n\n", size, oldAndChunked),
	} {
		assert.Equal(t, first, p.statuses(first+first+lastRequest), "200 200 200")
		assert.Equal(t, first, p.statuses(first+lengthAndChunk+lastRequest), "200 400")
		assert.Equal(t, first, p.statuses(first, first+oldAndChunked[:30], oldAndChunked[30:]+lastRequest), "200 200 400")
	}
}

func TestReplyOfStatedLengthStreams(t *testing.T) {
	resume := make(chan struct{})
	p := startPolicy(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "6")
		streaming(resume)(w, r)
	}, roomy)
	reply := p.begin("/stream")
	assert.Equal(t, "start", readAll(t, io.LimitReader(reply.Body, 3)), "one")
	close(resume)
	assert.Equal(t, "rest", readAll(t, reply.Body), "two")
}

func TestClientThatSendsMoreAndLeavesFreesItsSlot(t *testing.T) {
	if !httppath.IsFast() {
		t.Skip("net/http stops watching at the first byte")
	}
	p := startPolicy(t, streaming(nil), "rules: [{name: slots, limits: [{concurrent: 1}]}]")
	for _, more := range []string{"\r\n", strings.Repeat("GET / HTTP/1.1\r\nHost: a\r\n\r\n", 300)} {
		c := p.open("GET /stream HTTP/1.1\nHost: a\n\n")
		assert.Equal(t, "start", readAll(t, io.LimitReader(replyOn(t, c).Body, 3)), "one")
		_, err := io.WriteString(c, more)
		assert.NoError(t, err)
		c.Close()
		testprog.Eventually(t, "the slot to be free", func() bool { return p.status("/") == http.StatusOK })
	}
}

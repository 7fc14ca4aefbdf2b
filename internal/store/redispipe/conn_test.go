package redispipe

import (
	"errors"
	"io"
	"net"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
)

// A peer plays the server at the other end of a Conn, and ignores what it is sent.
type peer struct {
	net.Conn
	conn  *Conn
	ended chan error // gets the result of ReadReplies
}

func startPeer(t *testing.T) *peer {
	client, server := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, server) }()
	conn, err := Start(t.Context(), client, nil, time.Minute)
	assert.NoError(t, err)
	t.Cleanup(conn.Close)
	p := &peer{Conn: server, conn: conn, ended: make(chan error, 1)}
	go func() { p.ended <- conn.ReadReplies() }()
	return p
}

type result struct {
	replies []any
	err     error
}

func (p *peer) send(t *testing.T, commands int) <-chan result {
	results := make(chan result, 1)
	assert.NoError(t, p.conn.Send([]byte("commands"), commands, func(replies []any, err error) { results <- result{replies, err} }))
	return results
}

func (p *peer) say(text string) { _, _ = io.WriteString(p, text) }

func TestRepliesOfEveryKindReachTheirSendersInOrder(t *testing.T) {
	p := startPeer(t)
	first, second := p.send(t, 2), p.send(t, 1)
	long := strings.Repeat("x", 100_000)
	p.say("+OK\r\n-OOM full\r\n*5\r\n:-1\r\n$4\r\na\r\nb\r\n$-1\r\n*1\r\n$0\r\n\r\n$100000\r\n" + long + "\r\n")
	for got, want := range map[<-chan result][]any{
		first:  {"OK", ServerError("OOM full")},
		second: {[]any{int64(-1), "a\r\nb", nil, []any{""}, long}},
	} {
		if r := <-got; r.err != nil || !reflect.DeepEqual(r.replies, want) {
			t.Errorf("got %.40v, %v; want %.40v", r.replies, r.err, want)
		}
	}
}

func TestAHangUpKeepsTheRepliesThatCameAndRefusesLaterCommands(t *testing.T) {
	p := startPeer(t)
	first, second := p.send(t, 2), p.send(t, 1)
	p.say(":1\r\n$5\r\nab")
	_ = p.Close()
	if r := <-first; len(r.replies) != 1 || r.err == nil {
		t.Errorf("the first sender got %+v", r)
	}
	if r := <-second; len(r.replies) != 0 || r.err == nil {
		t.Errorf("the second sender got %+v", r)
	}
	assert.Equal(t, "a later Send", p.conn.Send(nil, 1, nil), ErrNotSent)
}

func TestARetiredConnectionDeliversWhatIsAwaitedAndThenEnds(t *testing.T) {
	p := startPeer(t)
	awaited := p.send(t, 1)
	p.conn.Retire()
	assert.Equal(t, "a later Send", p.conn.Send(nil, 1, nil), ErrNotSent)
	p.say(":1\r\n")
	assert.NoError(t, (<-awaited).err)
	<-p.ended
}

func TestOnlyAnOverdueReplyEndsASilentConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPeer(t)
		time.Sleep(time.Hour)
		sent := time.Now()
		r := <-p.send(t, 1)
		if waited := time.Since(sent); !errors.Is(r.err, os.ErrDeadlineExceeded) || waited < time.Minute || waited > 70*time.Second {
			t.Errorf("after %v: %v", waited, r.err)
		}
	})
}

func TestWhatIsNotAReplyEndsTheConnection(t *testing.T) {
	for _, text := range []string{"HTTP/1.1 400 Bad Request\r\n", "\n", "$99999999999\r\n", "*99999999999\r\n", strings.Repeat("*1\r\n", 10)} {
		p := startPeer(t)
		awaited := p.send(t, 1)
		p.say(text)
		assert.Equal(t, text, (<-awaited).err, errInvalidReply)
	}
}

package fastpath

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/gateway/http1"
)

// maxLoanLength bounds how many requests net/http serves on one loan.
const maxLoanLength = 16

// lend gives the connection to net/http, which reads it from the start of unread.
func (c *conn) lend() {
	// Only a new connection may turn into HTTP/2, but net/http takes each loan for a new one.
	isHTTP2 := bytes.HasPrefix(c.unread, []byte("PRI "))
	if isHTTP2 && c.firstHeadDue.IsZero() {
		_ = c.stream.Close()
		return
	}

	// A loan has a cost, so a client that needs one each time gets longer ones.
	c.loansInARow++
	l := &loan{Conn: c.stream, conn: c, forGood: isHTTP2, requestsLeft: min(c.loansInARow, maxLoanLength)}
	c.setReadDeadline(time.Time{})
	if c.tls != nil {
		c.server.lender.give(tlsLoan{l})
	} else {
		c.server.lender.give(l)
	}
}

// A loan is a connection as net/http sees it.
//
// net/http cannot be asked to let go of a connection, so a loan ends by giving it
// EOF, and ignoring its Close. That must happen only when net/http holds no byte
// of a next request. It holds none if it has reported the connection idle, has
// set no deadline since that of idleness, and offers its whole buffer to Read.
type loan struct {
	net.Conn
	conn    *conn
	forGood bool // HTTP/2 is never taken back

	// mu guards the rest, since net/http and its handlers use several goroutines.
	mu           sync.Mutex
	bufferSize   int // of net/http's reader
	requestsLeft int
	isIdle       bool
	deadlines    int // set since it became idle
	isReturned   bool
	isHijacked   bool
	follower     http1.Follower // of all that net/http has read
	heads        int            // that net/http has parsed
}

// A tlsLoan tells net/http what to put in Request.TLS.
type tlsLoan struct{ *loan }

func (l tlsLoan) ConnectionState() tls.ConnectionState { return *l.conn.tls }

// A loanHolder is a loan or a tlsLoan.
type loanHolder interface {
	follow(http.ConnState) (isHidden bool)
}

// follow is told each state that net/http reports. It reports whether that state
// is the loan's own affair, and no change to the connection.
func (l *loan) follow(state http.ConnState) (isHidden bool) {
	if l.forGood {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isIdle, l.deadlines = state == http.StateIdle, 0
	switch state {
	case http.StateActive:
		l.conn.firstHeadDue = time.Time{}
		l.requestsLeft--
		l.heads++
		l.conn.socket.SetFraming(l.heads <= l.follower.ClearHeads())
	case http.StateHijacked:
		l.isHijacked = true
	case http.StateClosed:
		if l.isReturned {
			l.conn.afterPost = true // it may have been one
			l.conn.consume(0)
			go l.conn.serve()
			return true
		}
	default:
	}
	return false
}

func (l *loan) Read(p []byte) (int, error) {
	n, err := l.read(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.forGood && !l.isHijacked {
		l.follower.Follow(p[:n])
	}
	return n, err
}

func (l *loan) read(p []byte) (int, error) {
	l.mu.Lock()
	if l.bufferSize == 0 {
		l.bufferSize = cap(p)
	}
	holdsNothing := l.isIdle && l.deadlines == 1 && len(p) == l.bufferSize
	if holdsNothing && l.requestsLeft <= 0 {
		l.isReturned = true
		l.mu.Unlock()
		return 0, io.EOF
	}
	n := copy(p, l.conn.unread)
	l.conn.unread = l.conn.unread[n:]
	l.mu.Unlock()

	if n > 0 {
		return n, nil
	}
	return l.Conn.Read(p)
}

func (l *loan) SetReadDeadline(t time.Time) error {
	l.mu.Lock()
	l.deadlines++
	// The time for a first head began when the connection did.
	if due := l.conn.firstHeadDue; !l.forGood && !due.IsZero() && t.After(due) {
		t = due
	}
	l.mu.Unlock()
	return l.Conn.SetReadDeadline(t)
}

func (l *loan) Close() error {
	l.mu.Lock()
	isReturned := l.isReturned
	l.mu.Unlock()
	if isReturned {
		return nil
	}
	return l.Conn.Close()
}

// CloseWrite is how net/http ends a reply before it closes, and half of a tunnel.
func (l *loan) CloseWrite() error {
	return l.Conn.(interface{ CloseWrite() error }).CloseWrite()
}

// NetConn returns the connection underneath, as tls.Conn does.
func (l *loan) NetConn() net.Conn { return l.Conn }

// A lender is the listener from which net/http accepts what the fast path leaves.
type lender struct {
	addr    net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newLender(addr net.Addr) *lender {
	return &lender{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// give passes c to net/http, or closes it if that has stopped.
func (l *lender) give(c net.Conn) {
	select {
	case l.conns <- c:
	case <-l.closed:
		_ = c.Close()
	}
}

func (l *lender) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *lender) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *lender) Addr() net.Addr { return l.addr }

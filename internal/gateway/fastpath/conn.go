package fastpath

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime/debug"
	"time"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/gateway/http1"
	"github.com/sluice/sluice/internal/gateway/inbound"
)

const (
	// MaxBody is the largest body that the fast path takes. It fits a socket's
	// buffer, so an upstream that answers without reading cannot block the write.
	MaxBody = 16 << 10

	// A connection owns a small buffer, and borrows a large one for a request that needs it.
	smallBuffer = 4 << 10
	largeBuffer = 32 << 10

	// arrivalTime is how long the rest of a request may take to follow its start.
	// A slower one goes to net/http, which can refuse it before its body comes.
	arrivalTime = 20 * time.Millisecond
)

// A conn is one client's connection. One goroutine at a time owns it: that of
// serve, or during a loan net/http's.
type conn struct {
	server *server
	socket *inbound.Conn
	stream net.Conn             // socket, or TLS over it
	tls    *tls.ConnectionState // nil for plain text

	peer        netip.Addr
	peerAddress string // with the port
	peerText    string // without

	// ctx is that of every request. It ends when the client leaves or the drain runs out.
	ctx     *watchedContext
	cancel  context.CancelFunc
	watcher watcher

	// unread is what has arrived and is not yet served. On the fast path it
	// starts where its buffer does, which is large if there is one.
	unread []byte
	small  []byte
	large  *[largeBuffer]byte

	// firstHeadDue is when the first request's head must be complete. It is zero after that request.
	firstHeadDue time.Time
	// hasWaitDeadline says that the read deadline is that of a wait between requests.
	hasWaitDeadline bool
	afterPost       bool
	loansInARow     int
}

func newConn(s *server, accepted net.Conn) *conn {
	c := &conn{server: s, socket: inbound.ConnOf(accepted), stream: accepted, peerAddress: accepted.RemoteAddr().String()}
	c.peer, _ = clientip.ParseAddr(c.peerAddress) // that of a TCP connection always parses
	c.peerText = c.peer.String()
	return c
}

// open serves a new connection.
func (c *conn) open() {
	if c.server.tls != nil && !c.handshake() {
		return
	}
	c.small = make([]byte, 0, smallBuffer)
	c.unread = c.small
	c.firstHeadDue = time.Now().Add(c.server.general.ReadHeaderTimeout)
	c.serve()
}

// handshake reports whether the connection is ready for HTTP/1. If not it is
// net/http's, which serves HTTP/2, or meets the same error and logs it.
func (c *conn) handshake() bool {
	secure := tls.Server(c.stream, c.server.tls)
	c.stream = secure
	c.setReadDeadline(time.Now().Add(c.server.general.ReadHeaderTimeout))
	if err := secure.HandshakeContext(c.server.listener.Context()); err == nil {
		c.tls = new(secure.ConnectionState())
	}
	if c.tls == nil || c.tls.NegotiatedProtocol == "h2" {
		c.server.lender.give(secure)
		return false
	}
	return true
}

// What becomes of a connection after a request.
type outcome int

const (
	closeConn outcome = iota
	keepConn
	lendConn
)

// serve answers requests until the connection ends or is lent.
func (c *conn) serve() {
	withAddress := context.WithValue(c.server.listener.Context(), http.LocalAddrContextKey, c.stream.LocalAddr())
	ctx, cancel := context.WithCancel(withAddress)
	c.ctx, c.cancel = &watchedContext{ctx, c}, cancel
	stop := context.AfterFunc(ctx, c.closeUpstream)
	next := c.serveRequests()
	stop()
	c.cancel()
	if next == lendConn {
		c.lend()
	} else {
		_ = c.stream.Close() // there is no one to tell
	}
}

func (c *conn) serveRequests() (next outcome) {
	defer func() {
		if cause := recover(); cause != nil {
			c.server.general.ErrorLog.Printf("panic serving %s: %v\n%s", c.peerAddress, cause, debug.Stack())
			next = closeConn
		}
	}()
	for c.awaitRequest() {
		x := c.server.exchanges.Get().(*Exchange)
		next = c.serveRequest(x)
		x.reset()
		c.server.exchanges.Put(x)
		if next != keepConn {
			return next
		}
	}
	return closeConn
}

// awaitRequest waits until a request has begun, and reports whether one has.
// As in net/http, that takes four bytes, and empty lines after a POST are skipped.
func (c *conn) awaitRequest() bool {
	const beginning = 4
	isFirst := !c.firstHeadDue.IsZero()
	deadline := c.firstHeadDue
	if !isFirst {
		deadline = c.server.now().Add(c.server.general.IdleTimeout)
	}
	// The deadline of an earlier wait stays, and is moved only if it passes.
	if !c.hasWaitDeadline {
		c.setReadDeadline(deadline)
	}
	for {
		if c.afterPost {
			c.consume(len(c.unread) - len(bytes.TrimLeft(c.unread, "\r\n")))
		}
		if len(c.unread) >= beginning {
			c.hasWaitDeadline = !isFirst // the header timeout may be the longer
			return true
		}
		if len(c.unread) == 0 && !isFirst {
			c.socket.Idle()
		}
		err := c.fill()
		if err != nil && isTimeout(err) && time.Now().Before(deadline) {
			c.setReadDeadline(deadline)
		} else if err != nil {
			return false
		}
	}
}

func (c *conn) serveRequest(x *Exchange) outcome {
	length, isOrdinary := c.readRequest(x)
	if !isOrdinary {
		return lendConn
	}
	if !c.socket.Begin() {
		return closeConn
	}
	defer c.socket.End()
	if !c.handle(x) {
		return lendConn
	}
	// The end of the reply goes out only now, so that a client that has it
	// finds the request's slots free.
	if !x.finish() {
		if len(c.unread) > length {
			c.socket.Linger() // the client has sent on, and more may follow
		}
		return closeConn
	}
	c.firstHeadDue = time.Time{}
	c.afterPost = x.Method == http.MethodPost
	c.loansInARow = 0
	c.consume(length)
	return keepConn
}

func (c *conn) handle(x *Exchange) (answered bool) {
	x.conn = c
	c.allowWatching()
	defer c.stopWatching()
	return c.server.handler(x)
}

// readRequest reads the next request into x, and returns its length in unread.
// It gives up on one that is not ordinary, is too large, or comes slowly.
func (c *conn) readRequest(x *Exchange) (length int, isOrdinary bool) {
	var deadline time.Time
	readMore := func() bool {
		if deadline.IsZero() {
			deadline = time.Now().Add(arrivalTime)
			c.setReadDeadline(deadline)
		}
		return c.makeRoom() && c.fill() == nil // after an error net/http will meet it too
	}

	headLength := http1.HeadLength(c.unread)
	for headLength == 0 {
		if !readMore() {
			return 0, false
		}
		headLength = http1.HeadLength(c.unread)
	}
	if !x.Parse(c.unread[:headLength]) || x.BodyLength > MaxBody {
		return 0, false
	}
	length = headLength + int(x.BodyLength)
	for len(c.unread) < length {
		if !readMore() {
			return 0, false
		}
	}
	x.Body = c.unread[headLength:length:length]
	return length, true
}

// makeRoom reports whether there is space behind unread, if need be in a large buffer.
func (c *conn) makeRoom() bool {
	if len(c.unread) == cap(c.unread) && cap(c.unread) < largeBuffer {
		c.large = c.server.largeBuffers.Get().(*[largeBuffer]byte)
		c.unread = append(c.large[:0], c.unread...)
	}
	return len(c.unread) < cap(c.unread)
}

// fill reads once into the space behind unread.
func (c *conn) fill() error {
	n, err := c.stream.Read(c.unread[len(c.unread):cap(c.unread)])
	c.unread = c.unread[:len(c.unread)+n]
	if n > 0 {
		return nil // TLS can give an error with the last bytes, and will give it again
	}
	return err
}

// consume drops the first n bytes of unread, and moves the rest to the start of
// the smallest buffer that holds it.
func (c *conn) consume(n int) {
	rest := c.unread[n:]
	if len(rest) > smallBuffer && c.large != nil {
		c.unread = append(c.large[:0], rest...)
		return
	}
	c.unread = append(c.small[:0], rest...)
	if c.large != nil {
		c.server.largeBuffers.Put(c.large)
		c.large = nil
	}
}

func (c *conn) setReadDeadline(t time.Time) {
	c.hasWaitDeadline = false
	_ = c.stream.SetReadDeadline(t) // fails only on a closed connection, as the read will
}

func isTimeout(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

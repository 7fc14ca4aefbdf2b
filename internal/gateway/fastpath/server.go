// Package fastpath serves ordinary HTTP/1.1 requests without net/http's server,
// which costs several times what a decision does.
//
// It takes a request only if package http1 finds the head ordinary and the whole
// body is in memory. For any other it lends the connection to net/http, with the
// bytes already read, and takes it back afterwards. So it never streams an
// upload, and never has a body left to discard.
package fastpath

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/gateway/inbound"
)

// A Handler answers an ordinary request, and must not keep x. It may return
// false, having done nothing, to leave the request to net/http.
type Handler func(x *Exchange) (answered bool)

// server is the fast path of one listener.
type server struct {
	listener *inbound.Listener
	handler  Handler
	general  *http.Server
	lender   *lender
	tls      *tls.Config // nil for plain text

	started time.Time

	exchanges    sync.Pool
	largeBuffers sync.Pool
}

// Serve takes the place of general.Serve or general.ServeTLS, and keeps that
// server's timeouts. The listener's drain ends the connections of both paths.
func Serve(l *inbound.Listener, general *http.Server, handler Handler) error {
	s := &server{listener: l, handler: handler, general: general, lender: newLender(l.Addr()), started: time.Now()}
	s.exchanges.New = func() any { return newExchange() }
	s.largeBuffers.New = func() any { return new([largeBuffer]byte) }
	if general.TLSConfig != nil {
		s.tls = general.TLSConfig.Clone()
		s.tls.NextProtos = []string{"h2", "http/1.1"}
	}
	observe := general.ConnState
	general.ConnState = func(c net.Conn, state http.ConnState) {
		if lent, ok := c.(loanHolder); ok && lent.follow(state) {
			return
		}
		observe(c, state)
	}

	var lending sync.WaitGroup
	defer lending.Wait()
	defer s.lender.Close()
	lending.Go(func() { _ = general.Serve(s.lender) }) // it ends when the lender closes
	return general.Serve(acceptor{l, s})
}

// now is time.Now for deadlines. It reads only the monotonic clock, at half the cost.
func (s *server) now() time.Time { return s.started.Add(time.Since(s.started)) }

// An acceptor starts each new connection on the fast path. It gives net/http
// only the listener's errors, which that logs, and retries if they may pass.
type acceptor struct {
	net.Listener
	server *server
}

func (a acceptor) Accept() (net.Conn, error) {
	for {
		accepted, err := a.Listener.Accept()
		if err != nil {
			return nil, err
		}
		go newConn(a.server, accepted).open()
	}
}

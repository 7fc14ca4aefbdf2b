package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/gateway"
)

const (
	maxHeaderBytes = 64 << 10
	// settleGrace is how long requests that were cut off get to give back what they hold.
	settleGrace = 5 * time.Second
)

// An httpService serves HTTP/1 and HTTP/2, with or without TLS.
type httpService struct {
	server   http.Server
	handler  http.Handler
	stall    time.Duration
	inFlight atomic.Int64 // http.Server stops counting a request that it upgrades
	cutOff   context.CancelFunc
}

// openHTTP binds e's port and has handler answer on it.
func (s *Server) openHTTP(e *endpoint, handler http.Handler) error {
	if err := s.open(e); err != nil {
		return err
	}
	requests, cutOff := context.WithCancel(context.Background())
	h := &httpService{handler: handler, stall: s.policy.StallTimeout, cutOff: cutOff}
	h.server = http.Server{
		Handler:           h,
		TLSConfig:         e.tls,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: s.policy.HeaderTimeout,
		IdleTimeout:       s.policy.IdleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ErrorLog:          gateway.ErrorLog(s.Log.With("listener", e.name), slog.LevelWarn, "a connection failed"),
	}
	h.server.Protocols.SetHTTP1(true)
	h.server.Protocols.SetHTTP2(true)
	h.server.Protocols.SetUnencryptedHTTP2(true)
	e.service, e.listener.closeIdle = h, h.closeIdle
	if e.tls == nil {
		e.listener.refusal = httpRefusal
	}
	return nil
}

const httpRefusal = "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nRetry-After: 1\r\nConnection: close\r\n\r\n" +
	`{"error":{"code":"TOO_MANY_CONNECTIONS","message":"The server has too many connections."}}`

func (h *httpService) Serve(l net.Listener) error {
	if h.server.TLSConfig != nil {
		return h.server.ServeTLS(l, "", "")
	}
	return h.server.Serve(l)
}

func (h *httpService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.inFlight.Add(1)
	defer h.inFlight.Add(-1)
	// A body of unknown length over HTTP/2 is a stream, and may rest as long as it likes.
	if r.ContentLength > 0 || r.ContentLength < 0 && r.ProtoMajor == 1 {
		body := &timedBody{ReadCloser: r.Body, control: *http.NewResponseController(w), stall: h.stall, http1: r.ProtoMajor == 1}
		body.rest()
		defer body.release()
		r = r.WithContext(r.Context()) // the server goes on using the original
		r.Body = body
	}
	h.handler.ServeHTTP(w, r)
}

func (h *httpService) closeIdle() {
	h.server.SetKeepAlivesEnabled(false) // closes the idle connections as it goes
	h.server.SetKeepAlivesEnabled(true)
}

func (h *httpService) Shutdown(ctx context.Context) error {
	defer h.cutOff()
	if h.server.Shutdown(ctx) == nil && h.awaitRequests(ctx) == nil {
		return nil
	}
	var err error
	if h.inFlight.Load() > 0 {
		err = ctx.Err()
	}
	h.cutOff()
	_ = h.server.Close() // its error is that of closing the listener again
	grace, cancel := context.WithTimeout(context.Background(), settleGrace)
	defer cancel()
	_ = h.awaitRequests(grace) // the process ends either way
	return err
}

func (h *httpService) awaitRequests(ctx context.Context) error {
	for h.inFlight.Load() > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

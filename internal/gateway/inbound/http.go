package inbound

import (
	"context"
	"net"
	"net/http"
)

// connKey holds a request's Conn. net/http offers a handler no other way to its connection.
type connKey struct{}

// NewHTTPServer returns a server that tells l what its connections are doing,
// and applies l's stall timeout to bodies and replies. It must serve only
// connections from l.
func NewHTTPServer(l *Listener, handler http.Handler) *http.Server {
	return &http.Server{
		Handler:     watchedHandler{handler},
		BaseContext: func(net.Listener) context.Context { return l.Context() },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, ConnOf(c))
		},
		ConnState: TrackState,
		// net/http's own answer to OPTIONS * would skip the checks on framing.
		DisableGeneralOptionsHandler: true,
	}
}

// TrackState is the ConnState hook of a server on a Listener.
func TrackState(c net.Conn, state http.ConnState) {
	switch state {
	case http.StateActive:
		ConnOf(c).setState(stateBusy)
	case http.StateIdle:
		ConnOf(c).Idle()
	}
}

type watchedHandler struct{ next http.Handler }

func (h watchedHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(connKey{}).(*Conn)
	if !c.Begin() {
		panic(http.ErrAbortHandler)
	}
	defer c.End()
	if r.Method == http.MethodOptions && r.RequestURI == "*" {
		h.next = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}) // an empty 200
	}
	if r.ProtoMajor == 1 {
		h.serveHTTP1(c, w, r)
	} else {
		h.serveHTTP2(c, w, r)
	}
}

func (h watchedHandler) serveHTTP1(c *Conn, w http.ResponseWriter, r *http.Request) {
	if c.framing.Load() == framingDoubtful {
		c.refuseFraming(w)
		return
	}
	isLast := c.mayHideFraming(r) && !r.Close
	if isLast {
		c.spoiled.Store(true)
		defer c.Linger()
	}
	if (isLast || !c.KeepAlive()) && r.Header["Upgrade"] == nil {
		w.Header().Set("Connection", "close")
	}
	if r.ContentLength != 0 {
		var body *timedBody
		r, body = timeBody(w, r, c.listener.options.StallTimeout)
		defer func() {
			complete, failed := body.release()
			if !complete {
				c.Linger()
			}
			if failed {
				c.spoiled.Store(true)
			}
		}()
	}
	h.next.ServeHTTP(w, r)
}

func (h watchedHandler) serveHTTP2(c *Conn, w http.ResponseWriter, r *http.Request) {
	c.http2.Store(true)
	stall := c.listener.options.StallTimeout
	reply := &timedReply{ResponseWriter: w, stall: stall}
	defer reply.release()
	// A client can state a length of 0 and yet leave its stream open.
	if r.ContentLength != 0 || r.Header["Content-Length"] != nil {
		r, reply.body = timeBody(w, r, stall)
		defer reply.body.release()
	}
	h.next.ServeHTTP(reply, r)
	// The server would send what is buffered after the handler, with no time limit.
	if reply.buffered {
		reply.Flush()
	}
}

// AllowRest lifts the stall timeout from the body of the request that w
// answers, if it is an HTTP/2 stream of unknown length. Call it only for a body
// that is passed on as it comes: one that is buffered holds memory while it rests.
func AllowRest(w http.ResponseWriter) {
	for {
		switch inner := w.(type) {
		case *timedReply:
			if inner.body != nil {
				inner.body.allowRest()
			}
			return
		case interface{ Unwrap() http.ResponseWriter }:
			w = inner.Unwrap()
		default:
			return
		}
	}
}

package fastpath

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// watchAfter is how long a request waits before its client is watched. Most waits
// end sooner, and so save a goroutine and a read.
const watchAfter = 10 * time.Millisecond

// A watcher notices a client that leaves while its request is being served.
type watcher struct {
	// upstream is the connection that the request is waiting on, if any.
	upstream atomic.Pointer[net.TCPConn]

	mu      sync.Mutex
	serving bool        // a handler is running
	started bool        // timer was started for its request
	timer   *time.Timer // runs watch
	done    chan struct{}
}

// A watchedContext is a request's context. Whoever asks for Done is about to wait,
// and that starts the watcher. A request that is refused at once needs none.
type watchedContext struct {
	context.Context
	conn *conn
}

func (w *watchedContext) Done() <-chan struct{} {
	w.conn.startWatching()
	return w.Context.Done()
}

func (c *conn) allowWatching() {
	c.watcher.mu.Lock()
	defer c.watcher.mu.Unlock()
	c.watcher.serving = true
}

// startWatching may be called from any goroutine, at any time.
func (c *conn) startWatching() {
	w := &c.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.serving || w.started {
		return
	}
	w.started = true
	if w.timer == nil {
		w.done = make(chan struct{}, 1)
		w.timer = time.AfterFunc(watchAfter, c.watch)
	} else {
		w.timer.Reset(watchAfter)
	}
}

// watch reads until the client leaves, the buffer is full, or stopWatching ends it.
// It only adds to unread, so the body that the handler holds stays as it is.
func (c *conn) watch() {
	w := &c.watcher
	defer func() { w.done <- struct{}{} }()

	// The lock keeps this from undoing the deadline that stopWatching sets.
	w.mu.Lock()
	if !w.serving {
		w.mu.Unlock()
		return
	}
	c.setReadDeadline(time.Time{})
	w.mu.Unlock()

	var err error
	for err == nil && c.makeRoom() {
		err = c.fill()
	}
	if err != nil && !isTimeout(err) {
		c.cancel()
	}
}

// stopWatching returns once the connection is its caller's alone.
func (c *conn) stopWatching() {
	w := &c.watcher
	w.mu.Lock()
	isWatching := w.started && !w.timer.Stop()
	w.serving, w.started = false, false
	if isWatching {
		c.setReadDeadline(time.Unix(1, 0))
	}
	w.mu.Unlock()

	if isWatching {
		<-w.done
	}
}

// Guard closes upstream if the request's context ends before Unguard. It does
// the work of context.AfterFunc, without that function's allocations.
func (x *Exchange) Guard(upstream *net.TCPConn) {
	x.conn.startWatching()
	x.conn.watcher.upstream.Store(upstream)
	if x.conn.ctx.Err() != nil {
		x.conn.closeUpstream()
	}
}

// Unguard ends Guard, and reports whether the connection was left open.
func (x *Exchange) Unguard() bool { return x.conn.watcher.upstream.Swap(nil) != nil }

func (c *conn) closeUpstream() {
	if upstream := c.watcher.upstream.Swap(nil); upstream != nil {
		_ = upstream.Close() // whoever is reading it gets the error
	}
}

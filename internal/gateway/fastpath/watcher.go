package fastpath

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// watchAfter is how long a request runs before its client is watched. Most end
// sooner, and so save a goroutine and a read.
const watchAfter = 10 * time.Millisecond

// A watcher notices a client that leaves while its request is being served.
type watcher struct {
	timer *time.Timer // runs watch
	done  chan struct{}

	// upstream is the connection that the request is waiting on, if any.
	upstream atomic.Pointer[net.TCPConn]

	mu       sync.Mutex // orders the two changes to the read deadline
	stopping bool

	// early holds the first byte of a next request, if watch read one.
	early      [1]byte
	earlyCount int
}

func (c *conn) startWatching() {
	w := &c.watcher
	if w.timer == nil {
		w.done = make(chan struct{}, 1)
		w.timer = time.AfterFunc(watchAfter, c.watch)
		return
	}
	w.timer.Reset(watchAfter)
}

// watch reads until the client leaves or sends more, or stopWatching ends it.
func (c *conn) watch() {
	w := &c.watcher
	defer func() { w.done <- struct{}{} }()

	w.mu.Lock()
	if w.stopping {
		w.mu.Unlock()
		return
	}
	c.setReadDeadline(time.Time{})
	w.mu.Unlock()

	var err error
	w.earlyCount, err = c.stream.Read(w.early[:])
	if err != nil && !isTimeout(err) {
		c.cancel()
	}
}

// stopWatching returns once the connection is its caller's alone.
func (c *conn) stopWatching() {
	w := &c.watcher
	if w.timer.Stop() {
		return
	}
	w.mu.Lock()
	w.stopping = true
	c.setReadDeadline(time.Unix(1, 0))
	w.mu.Unlock()
	<-w.done

	c.unread = append(c.unread, w.early[:w.earlyCount]...)
	w.stopping, w.earlyCount = false, 0
}

// Guard closes upstream if the request's context ends before Unguard. It does
// the work of context.AfterFunc, without that function's allocations.
func (x *Exchange) Guard(upstream *net.TCPConn) {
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

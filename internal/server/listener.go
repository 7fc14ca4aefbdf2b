package server

import (
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"
)

// A listener holds at most so many connections, and refuses the next at once
// rather than leave it waiting in the kernel's queue.
type listener struct {
	net.Listener
	limit int64
	stall time.Duration
	start time.Time
	log   *slog.Logger
	open  atomic.Int64

	closeIdle func() // makes room; may be nil
	refusal   string // what a refused connection is told
	sweptAt   time.Time
}

func newListener(l net.Listener, limit int, stall time.Duration, log *slog.Logger) *listener {
	return &listener{Listener: l, limit: int64(limit), stall: stall, start: time.Now(), log: log}
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.hasRoom() {
			l.open.Add(1)
			return &conn{TCPConn: c.(*net.TCPConn), from: l}, nil
		}
		l.log.Warn("a connection was refused; max_connections is reached", "max_connections", l.limit)
		_, _ = io.WriteString(c, l.refusal) // cannot block: the socket's buffer is empty
		_ = c.Close()
	}
}

func (l *listener) hasRoom() bool {
	// A sweep visits every connection, so a flood must not cause one each.
	if l.open.Load() >= l.limit && l.closeIdle != nil && time.Since(l.sweptAt) > 100*time.Millisecond {
		l.closeIdle()
		l.sweptAt = time.Now()
	}
	return l.open.Load() < l.limit
}

// A conn counts against its listener until it is closed, and fails when its
// client stops reading.
type conn struct {
	*net.TCPConn
	from   *listener
	closed atomic.Bool
	// deadline is when writes fail, counted from the listener's start.
	deadline atomic.Int64
}

// writeStep is how much a client has to take within the stall timeout.
const writeStep = 64 << 10

func (c *conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		c.extendDeadline()
		var n int
		n, err = c.TCPConn.Write(p[written:min(len(p), written+writeStep)])
		written += n
	}
	return written, err
}

// extendDeadline overshoots a little, so that most writes need not move a timer.
func (c *conn) extendDeadline() {
	if needed := time.Since(c.from.start) + c.from.stall; needed > time.Duration(c.deadline.Load()) {
		needed += c.from.stall / 16
		c.deadline.Store(int64(needed))
		_ = c.TCPConn.SetWriteDeadline(c.from.start.Add(needed)) // fails only on a closed connection, as the write will
	}
}

// SetWriteDeadline does nothing: Write keeps its own, which net/http would lift after each reply.
func (*conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// ReadFrom hides that of TCPConn, which would go around Write.
func (c *conn) ReadFrom(r io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{c}, r)
}

func (c *conn) Close() error {
	if !c.closed.Swap(true) {
		c.from.open.Add(-1)
	}
	return c.TCPConn.Close()
}

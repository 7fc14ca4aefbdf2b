package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/gateway/http1"
	"github.com/sluice/sluice/internal/gateway/socket"
)

// direct sends the commonest requests, small and over plain HTTP/1.1, on the
// caller's goroutine. http.Transport passes each one through two more, which
// is most of its cost. Both the fast path and net/http's send through it.
type direct struct {
	pool     pool
	timeout  time.Duration
	messages sync.Pool // of *bytes.Buffer
}

// An outgoing is a request that is ready to be written whole.
type outgoing struct {
	target  *url.URL
	method  string
	message []byte // the head and the body
}

// A requester is whom a request is sent for, on either path.
type requester interface {
	// Inform passes on a 1xx reply.
	Inform(status int, fields []http1.Field) error
	// Guard has the end of the request's context close the connection, until Unguard.
	Guard(*net.TCPConn)
	// Unguard reports whether the connection was left open.
	Unguard() bool
	// Flush is called before each wait for more of the reply's body.
	Flush() error
}

// send writes a request and reads the head of its final reply. The caller reads
// the body from the connection, and then releases that to the pool. Until then
// the end of ctx closes it.
func (d *direct) send(ctx context.Context, r outgoing, client requester) (*upstreamConn, error) {
	fresh := false
	for ctx.Err() == nil {
		c, err := d.pool.get(ctx, r.target, fresh)
		if err != nil {
			return nil, err
		}
		c.client = client
		client.Guard(c.TCPConn)
		err = d.exchange(c, r)
		if err == nil {
			return c, nil
		}
		c.abandon()

		switch {
		case ctx.Err() != nil:
		case !c.reused || errors.Is(err, os.ErrDeadlineExceeded):
			return nil, err
		case errors.Is(err, socket.ErrStale): // nothing was sent
		case !c.answered && isSafe(r.method):
			fresh = true // the upstream probably hung up as the request left
		default:
			return nil, err
		}
	}
	return nil, context.Cause(ctx)
}

func (d *direct) exchange(c *upstreamConn, r outgoing) error {
	d.extendDeadline(c)
	if err := c.send(r.message); err != nil {
		return err
	}
	for {
		if err := c.reply.Next(r.method); err != nil {
			return err
		}
		if c.reply.Status >= http.StatusOK {
			c.readingBody = true
			return nil
		}
		if c.reply.Status == http.StatusSwitchingProtocols {
			return errors.New("the upstream switched protocols unasked")
		}
		if err := c.client.Inform(c.reply.Status, c.reply.Fields); err != nil {
			return err
		}
	}
}

// extendDeadline overshoots a little, so that most requests need not move a timer.
func (d *direct) extendDeadline(c *upstreamConn) {
	const overshoot = 20 * time.Millisecond
	needed := d.pool.now() + d.timeout
	if needed > c.deadline {
		c.deadline = needed + overshoot
		_ = c.SetDeadline(d.pool.start.Add(c.deadline)) // fails only on a closed connection, as the rest will
	}
}

func isSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// appendRequestLine appends the first line of a request, whose target is the
// given parts in a row, and its Host.
func appendRequestLine(b []byte, method, host string, target ...string) []byte {
	b = append(b, method...)
	b = append(b, ' ')
	for _, part := range target {
		b = append(b, part...)
	}
	b = append(b, " HTTP/1.1\r\n"...)
	return http1.AppendField(b, "Host", host)
}

// appendHeadEnd appends the length of a request's body, and the empty line.
func appendHeadEnd(b []byte, method string, length int64) []byte {
	// Some servers insist on a length for these methods, even if it is 0.
	expectsBody := method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
	if length > 0 || expectsBody {
		b = append(b, "Content-Length: "...)
		b = strconv.AppendInt(b, length, 10)
		b = append(b, "\r\n"...)
	}
	return append(b, "\r\n"...)
}

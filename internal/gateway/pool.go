package gateway

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/gateway/http1"
	"github.com/sluice/sluice/internal/gateway/socket"
)

// An upstreamConn is a connection of the direct path. No goroutine watches it
// while it is idle, so send checks it first.
type upstreamConn struct {
	*net.TCPConn
	socket *socket.Socket
	host   string
	reply  *http1.ReplyReader
	reused bool
	// These two are on the pool's clock. A deadline of 0 is none.
	idleSince, deadline time.Duration

	// The rest belongs to the request that is using the connection.
	client      requester
	answered    bool // a byte of the reply has come
	readingBody bool
}

// Read is how reply fills its buffer.
func (c *upstreamConn) Read(p []byte) (int, error) {
	if c.readingBody {
		if c.deadline != 0 {
			c.deadline = 0
			_ = c.SetDeadline(time.Time{}) // a body may take any time
		}
		if err := c.client.Flush(); err != nil {
			return 0, err
		}
	}
	n, err := c.socket.Read(p)
	if n > 0 {
		c.answered = true
	}
	return n, err
}

func (c *upstreamConn) close() { _ = c.Close() }

// abandon ends a request's use of c, and closes it.
func (c *upstreamConn) abandon() {
	c.client.Unguard()
	c.close()
}

// send writes a request. It returns socket.ErrStale if the connection was spoiled while it was idle.
func (c *upstreamConn) send(message []byte) error {
	if c.reused {
		return c.socket.Ask(message)
	}
	_, err := c.socket.Write(message)
	return err
}

// A pool keeps idle connections, oldest first for each host.
type pool struct {
	dialer net.Dialer
	start  time.Time // of its clock

	mu      sync.Mutex
	idle    map[string][]*upstreamConn
	sweeper *time.Timer // nil while nothing is idle
}

func (p *pool) now() time.Duration { return time.Since(p.start) }

// get returns the connection that was used last, or a new one.
func (p *pool) get(ctx context.Context, u *url.URL, fresh bool) (*upstreamConn, error) {
	if !fresh {
		if c := p.pop(u.Host); c != nil {
			return c, nil
		}
	}
	conn, err := p.dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80")))
	if err != nil {
		return nil, err
	}
	c := &upstreamConn{TCPConn: conn.(*net.TCPConn), host: u.Host}
	c.reply = http1.NewReplyReader(c)
	c.socket = socket.New(c.TCPConn)
	return c, nil
}

func (p *pool) pop(host string) *upstreamConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[host]
	if len(idle) == 0 {
		return nil
	}
	c := idle[len(idle)-1]
	p.idle[host] = slices.Delete(idle, len(idle)-1, len(idle))
	return c
}

// release ends a request's use of c. It keeps c only if the reply was read to a clean end.
func (p *pool) release(c *upstreamConn) {
	if !c.client.Unguard() || !c.reply.Reusable() {
		c.close()
		return
	}
	c.client, c.answered, c.readingBody = nil, false, false
	c.reused, c.idleSince = true, p.now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle[c.host]) >= maxIdle {
		c.close()
		return
	}
	p.idle[c.host] = append(p.idle[c.host], c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(idleTimeout/2, func() { p.closeIdle(idleTimeout / 2) })
	}
}

// closeIdle closes the connections that have been idle for age or longer.
func (p *pool) closeIdle(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for host, idle := range p.idle {
		old := 0
		for ; old < len(idle) && p.now()-idle[old].idleSince >= age; old++ {
			idle[old].close()
		}
		if p.idle[host] = slices.Delete(idle, 0, old); old == len(idle) {
			delete(p.idle, host)
		}
	}
	if len(p.idle) > 0 {
		p.sweeper.Reset(idleTimeout / 2)
	} else if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
}

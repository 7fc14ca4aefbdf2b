package gateway

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"time"
)

const unlimited = math.MaxInt64

// An upstreamConn is a connection of the direct path. No goroutine watches it
// while it is idle, so send checks it first.
type upstreamConn struct {
	*net.TCPConn
	host      string
	raw       syscall.RawConn
	reader    *bufio.Reader
	allowance int64 // bytes that may yet be read
	reused    bool
	idleSince time.Time
}

func (c *upstreamConn) Read(p []byte) (int, error) {
	if c.allowance <= 0 {
		return 0, errors.New("the reply's headers are over 1 MiB")
	}
	n, err := c.TCPConn.Read(p)
	c.allowance -= int64(n)
	return n, err
}

func (c *upstreamConn) close() { _ = c.Close() }

// send writes message and waits for the reply to begin. It returns errStale,
// having written nothing, if the upstream closed the connection or sent bytes
// that would be taken for this request's reply.
//
// The check costs no system call: it replaces the read that would otherwise
// find nothing just after the write.
func (c *upstreamConn) send(message []byte) (err error) {
	sent := false
	waitErr := c.raw.Read(func(fd uintptr) (done bool) {
		if sent {
			return true
		}
		if c.reused && !isSilent(fd) {
			err = errStale
			return true
		}
		_, err = c.Write(message)
		sent = true
		// A new connection was not checked, so what is there already would wake nobody.
		return err != nil || !c.reused
	})
	return cmp.Or(err, waitErr)
}

// A pool keeps idle connections, oldest first for each host.
type pool struct {
	dialer net.Dialer

	mu      sync.Mutex
	idle    map[string][]*upstreamConn
	sweeper *time.Timer // nil while nothing is idle
}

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
	c.reader = bufio.NewReader(c)
	if c.raw, err = c.SyscallConn(); err != nil {
		c.close()
		return nil, err
	}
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

func (p *pool) put(c *upstreamConn) {
	c.reused, c.idleSince = true, time.Now()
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
		for ; old < len(idle) && time.Since(idle[old].idleSince) >= age; old++ {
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

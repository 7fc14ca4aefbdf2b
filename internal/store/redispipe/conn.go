// Package redispipe is a pipelined connection to Redis: commands are written as
// they come, without waiting for the replies to earlier ones. So a command costs
// one round trip however many are in flight, and however far away the server is.
//
// It never sends a command twice, and it tells a command that was not sent from
// one whose reply was lost. It speaks only as much RESP2 as running scripts needs.
package redispipe

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// ErrNotSent is the error of commands that came after the connection ended or
// was retired. No byte of them was written.
var ErrNotSent = errors.New("the connection to Redis has ended")

// Conn is one connection. It is safe for concurrent use.
type Conn struct {
	socket  net.Conn
	reader  *bufio.Reader
	maxWait time.Duration

	writeMu sync.Mutex // keeps the order of writes equal to the order of awaited

	mu      sync.Mutex
	awaited []group // oldest first
	retired bool
}

// A group is the commands of one Send.
type group struct {
	count int
	sent  time.Time
	done  func(replies []any, err error)
}

// Start takes over a socket and runs the setup commands on it, such as AUTH. If
// one fails, or ctx ends first, it closes the socket. Otherwise the caller must
// run ReadReplies. The connection ends if a reply is awaited for over maxWait.
func Start(ctx context.Context, socket net.Conn, setup [][]string, maxWait time.Duration) (*Conn, error) {
	c := &Conn{socket: socket, reader: bufio.NewReaderSize(socket, 32<<10), maxWait: maxWait}
	keepOpen := context.AfterFunc(ctx, c.Close)
	err := c.runSetup(setup)
	if !keepOpen() {
		return nil, ctx.Err()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) runSetup(setup [][]string) error {
	var commands []byte
	for _, words := range setup {
		commands = AppendCommand(commands, len(words))
		for _, word := range words {
			commands = AppendArgument(commands, word)
		}
	}
	if _, err := c.socket.Write(commands); err != nil {
		return err
	}
	for range setup {
		reply, err := readReply(c.reader)
		if err != nil {
			return err
		}
		if refusal, refused := reply.(ServerError); refused {
			return refusal
		}
	}
	return nil
}

// Send writes count encoded commands. It returns ErrNotSent, or else done is
// called once, from ReadReplies, and must not block. If done gets an error, the
// commands that have no reply may or may not have run.
func (c *Conn) Send(commands []byte, count int, done func(replies []any, err error)) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if !c.await(group{count: count, sent: time.Now(), done: done}) {
		return ErrNotSent
	}
	if _, err := c.socket.Write(commands); err != nil {
		c.Close() // ReadReplies then fails all that is awaited
	}
	return nil
}

func (c *Conn) await(g group) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired {
		return false
	}
	c.awaited = append(c.awaited, g)
	return true
}

// ReadReplies delivers replies until the connection ends, and returns why it did.
// It also reads while nothing is awaited, so it notices a hang-up at once.
func (c *Conn) ReadReplies() error {
	ended := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() { c.endWhenOverdue(ended) })
	defer watcher.Wait()
	defer close(ended)

	var replies []any
	for {
		reply, err := readReply(c.reader)
		if err != nil {
			c.failAwaited(replies, err)
			return err
		}
		replies = append(replies, reply)
		g, complete, err := c.completeOldest(replies)
		if err != nil {
			c.failAwaited(nil, err)
			return err
		}
		if complete {
			g.done(replies, nil)
			replies = nil
		}
	}
}

// endWhenOverdue makes the reading fail if a reply is awaited for over maxWait. A
// read deadline for each Send would do the same, but would wake a thread each time.
func (c *Conn) endWhenOverdue(ended <-chan struct{}) {
	ticker := time.NewTicker(c.maxWait / 10)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ended:
			return
		}
		c.mu.Lock()
		overdue := len(c.awaited) > 0 && time.Since(c.awaited[0].sent) > c.maxWait
		c.mu.Unlock()
		if overdue {
			_ = c.socket.SetReadDeadline(time.Now())
		}
	}
}

// completeOldest removes the oldest group if these are all of its replies.
func (c *Conn) completeOldest(replies []any) (g group, complete bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.awaited) == 0 {
		// A server that turns a client away says why before it is asked anything.
		if refusal, refused := replies[0].(ServerError); refused {
			return group{}, false, refusal
		}
		return group{}, false, errInvalidReply
	}
	g = c.awaited[0]
	if len(replies) < g.count {
		return group{}, false, nil
	}
	c.awaited[0] = group{}
	c.awaited = c.awaited[1:]
	if c.retired && len(c.awaited) == 0 {
		c.Close()
	}
	return g, true, nil
}

// failAwaited ends the connection. The replies are those that the oldest group has got.
func (c *Conn) failAwaited(replies []any, err error) {
	c.mu.Lock()
	c.retired = true
	awaited := c.awaited
	c.awaited = nil
	c.mu.Unlock()
	c.Close()
	for _, g := range awaited {
		g.done(replies, err)
		replies = nil
	}
}

// Retire refuses new commands, and ends the connection once no reply is awaited.
func (c *Conn) Retire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retired = true
	if len(c.awaited) == 0 {
		c.Close()
	}
}

// Close ends the connection at once.
func (c *Conn) Close() { _ = c.socket.Close() }

package redisstore

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/redispipe"
)

// stableAfter is how long a connection must have lasted to be opened again as soon
// as it is lost. Otherwise a server that hangs up on everyone would be redialled
// in a tight loop.
const stableAfter = time.Second

// A pipelineLink is one pipelined connection to a server, on which any number of
// batches can be in flight. A store made by Open has one for each server.
type pipelineLink struct {
	*remote
	options *redis.Options // say how to reach the server and log in
	onLoss  func()

	conn      atomic.Pointer[redispipe.Conn]
	connectMu sync.Mutex // lets one goroutine dial at a time
}

func newPipelineLink(r *remote, options *redis.Options, onLoss func()) *pipelineLink {
	return &pipelineLink{remote: r, options: options, onLoss: onLoss}
}

func (l *pipelineLink) maxInFlight() int { return 0 }

func (l *pipelineLink) connected() bool { return l.conn.Load() != nil }

func (l *pipelineLink) connect(ctx context.Context) error {
	if l.connected() {
		return nil
	}
	l.connectMu.Lock()
	defer l.connectMu.Unlock()
	if l.connected() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*l.connectTimeout())
	defer cancel()
	socket, err := l.options.Dialer(ctx, l.options.Network, l.options.Addr)
	if err != nil {
		return err
	}
	conn, err := redispipe.Start(ctx, socket, l.setupCommands(), l.lateAnswerTimeout())
	if err != nil {
		return err
	}
	l.conn.Store(conn)
	if !l.spawn(func() { l.readReplies(conn) }) {
		conn.Close()
		l.readReplies(conn) // fails whatever was sent in the meantime
		return errClosed
	}
	return nil
}

// setupCommands log in. There is always one, so that a connection has answered
// before it carries a charge: a proxy may accept it and have no server behind it.
func (l *pipelineLink) setupCommands() [][]string {
	var commands [][]string
	switch o := l.options; {
	case o.Password == "":
	case o.Username == "":
		commands = append(commands, []string{"auth", o.Password})
	default:
		commands = append(commands, []string{"auth", o.Username, o.Password})
	}
	if l.options.DB != 0 {
		commands = append(commands, []string{"select", strconv.Itoa(l.options.DB)})
	}
	if len(commands) == 0 {
		commands = append(commands, []string{"time"}) // the documented ACL has no PING
	}
	return commands
}

// readReplies serves a connection until it ends. It then opens the next one, so
// that no call has to wait for that.
func (l *pipelineLink) readReplies(conn *redispipe.Conn) {
	opened := time.Now()
	stopWatching := context.AfterFunc(l.running, conn.Close)
	defer stopWatching()
	_ = conn.ReadReplies() // the calls in flight have been given the error
	if !l.drop(conn) || l.running.Err() != nil {
		return
	}
	if time.Since(opened) >= stableAfter {
		_ = l.connect(l.running) // the next call tries again
	}
}

// drop stops using conn, and reports whether it was still the one in use.
func (l *pipelineLink) drop(conn *redispipe.Conn) bool {
	if conn == nil || !l.conn.CompareAndSwap(conn, nil) {
		return false
	}
	conn.Retire()
	l.onLoss()
	return true
}

func (l *pipelineLink) disconnect() { l.drop(l.conn.Load()) }

func (l *pipelineLink) send(runs []*run, done func()) {
	receive := func(replies []any, err error) {
		for i, run := range runs {
			if i < len(replies) {
				setReply(run, replies[i])
			} else {
				run.err = err
			}
		}
		done()
	}
	conn := l.conn.Load()
	if conn == nil {
		receive(nil, redispipe.ErrNotSent)
		return
	}
	buffer := l.buffers.Get().(*[]byte)
	defer l.buffers.Put(buffer)
	*buffer = (*buffer)[:0]
	for _, run := range runs {
		*buffer = appendRun(*buffer, run)
	}
	if err := conn.Send(*buffer, len(runs), receive); err != nil {
		l.drop(conn)
		receive(nil, err)
	}
}

func appendRun(b []byte, run *run) []byte {
	name, script := run.command()
	b = redispipe.AppendCommand(b, 3+len(run.input.Keys)+len(run.input.Args))
	b = redispipe.AppendArgument(b, name)
	b = redispipe.AppendArgument(b, script)
	b = redispipe.AppendArgument(b, strconv.Itoa(run.declaredKeys()))
	for _, key := range run.input.Keys {
		b = redispipe.AppendArgument(b, key)
	}
	for _, arg := range run.input.Args {
		b = redispipe.AppendArgument(b, arg)
	}
	return b
}

func setReply(run *run, reply any) {
	if err, refused := reply.(redispipe.ServerError); refused {
		run.err = err
		return
	}
	run.reply, _ = reply.([]any)
}

//go:build unix

package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// CanAsk says whether Ask works on this system.
const CanAsk = true

// A Socket is another way to use a TCP connection. It keeps the connection's deadlines.
type Socket struct {
	raw         syscall.RawConn
	read, write operation

	// The callbacks are made once, to save an allocation in each call.
	onRead, onWrite, onAsk func(fd uintptr) (done bool)
}

// An operation is the state of one direction.
type operation struct {
	mu     sync.Mutex
	buffer []byte
	count  int
	err    error
}

// New returns a Socket on an open connection.
func New(c *net.TCPConn) *Socket {
	s := new(Socket)
	s.raw, _ = c.SyscallConn() // fails only for a nil connection
	s.onRead, s.onWrite, s.onAsk = s.tryRead, s.tryWrite, s.tryAsk
	return s
}

// run has wait call callback until that is done.
func (op *operation) run(wait func(func(uintptr) bool) error, callback func(uintptr) bool, buffer []byte) (int, error) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.buffer, op.count, op.err = buffer, 0, nil
	if err := wait(callback); err != nil {
		op.err = err
	}
	op.buffer = nil
	return op.count, op.err
}

func (s *Socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return s.read.run(s.raw.Read, s.onRead, p)
}

func (s *Socket) Write(p []byte) (int, error) { return s.write.run(s.raw.Write, s.onWrite, p) }

// Ask writes a request on a connection that has been idle, and waits for the reply
// to begin. It returns ErrStale, having written nothing, if the peer has closed the
// connection or has sent bytes that would be taken for that reply.
//
// The check costs no system call: it replaces the read that would otherwise
// find nothing just after the write.
func (s *Socket) Ask(request []byte) error {
	_, err := s.read.run(s.raw.Read, s.onAsk, request)
	return err
}

func (s *Socket) tryAsk(fd uintptr) (done bool) {
	op := &s.read
	if op.count > 0 {
		return true // the request is written, and now there is something to read
	}
	var probe [1]byte
	if _, errno := receive(fd, probe[:]); errno != syscall.EAGAIN {
		op.err = ErrStale
		return true
	}
	op.count, op.err = s.Write(op.buffer)
	return op.err != nil
}

func (s *Socket) tryRead(fd uintptr) (done bool) {
	op := &s.read
	n, errno := receive(fd, op.buffer)
	switch {
	case errno == syscall.EAGAIN:
		return false
	case errno != 0:
		op.err = opError("read", errno)
	case n == 0:
		op.err = io.EOF
	default:
		op.count = n
	}
	return true
}

func (s *Socket) tryWrite(fd uintptr) (done bool) {
	op := &s.write
	for op.count < len(op.buffer) {
		n, errno := send(fd, op.buffer[op.count:])
		if errno == syscall.EAGAIN {
			return false
		}
		if errno != 0 {
			op.err = opError("write", errno)
			return true
		}
		op.count += n
	}
	return true
}

// opError has the form of net's own errors, by which net/http knows a client that left.
func opError(op string, errno syscall.Errno) error {
	return &net.OpError{Op: op, Net: "tcp", Err: os.NewSyscallError(op, errno)}
}

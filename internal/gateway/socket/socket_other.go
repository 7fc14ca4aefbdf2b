//go:build !unix

package socket

import (
	"errors"
	"net"
)

// CanAsk says whether Ask works on this system. It needs a read that cannot block.
const CanAsk = false

// A Socket is the connection itself on this system.
type Socket struct{ *net.TCPConn }

// New returns a Socket on an open connection.
func New(c *net.TCPConn) *Socket { return &Socket{c} }

// Ask must not be called; see CanAsk.
func (*Socket) Ask([]byte) error { return errors.ErrUnsupported }

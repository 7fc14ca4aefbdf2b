// Package socket reads and writes a TCP connection with the cheapest system calls.
//
// net.TCPConn tells the scheduler that each call may block, and a write takes long
// enough for the scheduler to hand the processor to another thread. But these
// sockets never block, so on Linux the calls are plain ones.
package socket

import "errors"

// ErrStale says that an idle connection can no longer be used.
var ErrStale = errors.New("the peer closed the connection, or sent bytes unasked")

//go:build unix && !(linux && (amd64 || arm64) && !race)

package socket

import (
	"errors"
	"syscall"
)

// These also serve the race detector, which learns from syscall.Read and
// syscall.Write that a write on a socket comes before the read at its other end.

func receive(fd uintptr, p []byte) (int, syscall.Errno) { return call(syscall.Read, fd, p) }

func send(fd uintptr, p []byte) (int, syscall.Errno) { return call(syscall.Write, fd, p) }

func call(readOrWrite func(int, []byte) (int, error), fd uintptr, p []byte) (int, syscall.Errno) {
	for {
		n, err := readOrWrite(int(fd), p)
		errno, _ := errors.AsType[syscall.Errno](err)
		if errno != syscall.EINTR {
			return n, errno
		}
	}
}

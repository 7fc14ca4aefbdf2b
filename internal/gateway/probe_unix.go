//go:build unix

package gateway

import (
	"errors"
	"syscall"
)

const canProbe = true

// isSilent reports whether a non-blocking socket is open and has nothing to read.
func isSilent(fd uintptr) bool {
	var b [1]byte
	_, err := syscall.Read(int(fd), b[:])
	return errors.Is(err, syscall.EAGAIN)
}

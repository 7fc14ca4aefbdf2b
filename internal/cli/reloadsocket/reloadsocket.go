// Package reloadsocket carries a request to reload over a Unix socket, and
// brings back the result. A signal can ask, but cannot be answered.
//
// The caller writes the line "reload". The answer is the line "ok", or else the error.
package reloadsocket

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"
)

const (
	request = "reload\n"
	success = "ok\n"
	// callerTimeout is how long a caller may take to send its request, or to read the answer.
	callerTimeout = 5 * time.Second
	maxAnswer     = 1 << 20
)

// Listen opens a socket that only this user can reach. It replaces one that a
// crashed process left behind.
func Listen(path string) (net.Listener, error) {
	if isAbandoned(path) {
		_ = os.Remove(path) // if that fails, so will Listen
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the reload socket %s: %w; name a file that does not exist, in a folder that does", path, errors.Unwrap(err))
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func isAbandoned(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	c, err := net.Dial("unix", path)
	if err != nil {
		return true
	}
	_ = c.Close()
	return false
}

// Serve answers requests, one at a time, until l is closed.
func Serve(l net.Listener, reload func() error) {
	for {
		c, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(time.Second) // out of file descriptors, most likely
			continue
		}
		answer(c, reload)
	}
}

// answer ignores errors of the connection: they mean that the caller has left.
func answer(c net.Conn, reload func() error) {
	defer c.Close()
	_ = c.SetReadDeadline(time.Now().Add(callerTimeout))
	line, _ := bufio.NewReader(io.LimitReader(c, int64(len(request)))).ReadString('\n')
	if line != request {
		return
	}
	result := success
	if err := reload(); err != nil {
		result = err.Error() + "\n"
	}
	_ = c.SetWriteDeadline(time.Now().Add(callerTimeout))
	_, _ = io.WriteString(c, result)
}

// Request has the process that listens on path reload, and returns its result.
func Request(ctx context.Context, path string) error {
	c, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w; write the path that sluice serve was given as --reload-socket", path, errors.Unwrap(err))
	}
	defer c.Close()
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	defer stop()

	if _, err := io.WriteString(c, request); err != nil {
		return fmt.Errorf("cannot ask for a reload: %w", err)
	}
	result, err := io.ReadAll(io.LimitReader(c, maxAnswer))
	switch {
	case err != nil || len(result) == 0:
		return errors.New("sluice serve did not answer; its log says whether it reloaded")
	case string(result) != success:
		return errors.New(strings.TrimSpace(string(result)))
	}
	return nil
}

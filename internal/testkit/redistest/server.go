// Package redistest starts real Redis servers on loopback for tests.
//
// It runs redis-server from PATH, or the program that $SLUICE_REDIS_SERVER
// names, such as valkey-server. Every server stops when its test ends.
package redistest

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/testkit/assert"
)

const (
	// longestWait bounds every wait. It is long because machines get busy.
	longestWait = time.Minute
	// busOffset is the distance from a Cluster node's port to its bus port.
	busOffset = 10000
)

// Server is one Redis process.
type Server struct {
	Addr string // host:port

	t       testing.TB
	dir     string
	args    []string
	process *os.Process
	exited  chan struct{}
	client  *redis.Client
}

// Start runs a server that keeps nothing on disk. The arguments are further
// settings, such as "--requirepass", "secret".
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, "", func(port string) []string {
		return append([]string{"--port", port, "--save", ""}, args...)
	})
}

// StartTLS runs a server that speaks only TLS. The arguments name its
// certificate, with "--tls-cert-file" and the like.
func StartTLS(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, "", func(port string) []string {
		return append([]string{"--port", "0", "--tls-port", port, "--save", ""}, args...)
	})
}

// StartTLSAndPlain is StartTLS for a server that also has a port without TLS.
func StartTLSAndPlain(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, "", func(port string) []string {
		return append([]string{"--port", freePort(), "--tls-port", port, "--save", ""}, args...)
	})
}

func start(t testing.TB, config string, args func(port string) []string) *Server {
	t.Helper()
	var err error
	for range 5 { // another process may take the port first
		s := &Server{t: t, dir: t.TempDir()}
		file := filepath.Join(s.dir, "redis.conf")
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		port := freePort()
		s.Addr = net.JoinHostPort("127.0.0.1", port)
		s.args = append([]string{file, "--bind", "127.0.0.1", "--dir", s.dir}, args(port)...)
		if err = s.run(); err == nil {
			s.client = redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: longestWait})
			t.Cleanup(func() {
				_ = s.client.Close()
				s.Kill()
			})
			return s
		}
	}
	t.Fatal(err)
	return nil
}

// freePort stays below the range that the kernel gives to outgoing
// connections, so that a killed server finds its port free again.
func freePort() string {
	free := func(port int) bool {
		l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		return err == nil && l.Close() == nil
	}
	for {
		if port := 12000 + rand.IntN(busOffset); free(port) && free(port+busOffset) {
			return strconv.Itoa(port)
		}
	}
}

// run starts the process and waits until its log says that it listens.
func (s *Server) run() error {
	log, err := os.Create(filepath.Join(s.dir, "redis.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(cmp.Or(os.Getenv("SLUICE_REDIS_SERVER"), "redis-server"), s.args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("this test needs Redis: %w", err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	for deadline := time.Now().Add(longestWait); time.Now().Before(deadline); {
		select {
		case <-exited:
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("the server exited:\n%s", said)
		case <-time.After(5 * time.Millisecond):
		}
		said, _ := os.ReadFile(log.Name())
		if bytes.Contains(said, []byte("Ready to accept")) || bytes.Contains(said, []byte("+monitor")) {
			return nil
		}
	}
	s.Kill()
	return fmt.Errorf("the server did not listen within %v", longestWait)
}

// URL is the server's address as a store URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client is a plain connection without a password, for looking at the server
// and changing it.
func (s *Server) Client() *redis.Client { return s.client }

// Calls is how often the server has run a command, in scripts too.
func (s *Server) Calls(command string) int {
	s.t.Helper()
	info := s.client.InfoMap(s.t.Context(), "commandstats")
	assert.NoError(s.t, info.Err())
	var calls int
	_, _ = fmt.Sscanf(info.Item("Commandstats", "cmdstat_"+command), "calls=%d", &calls) // absent until it has run
	return calls
}

// Kill ends the process at once, and its data with it.
func (s *Server) Kill() {
	_ = s.process.Kill()
	<-s.exited
}

// Restart kills the server, if it runs, and starts it on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if err := s.run(); err != nil {
		s.t.Fatal(err)
	}
}

// Await returns once the condition holds, and fails the test if it never does.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longestWait); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", longestWait, what)
		}
	}
}

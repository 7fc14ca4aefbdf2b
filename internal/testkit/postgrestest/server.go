// Package postgrestest starts real PostgreSQL servers on loopback for tests.
package postgrestest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// Password is that of the user "sluice".
const Password = "open-sesame"

// A Server is one PostgreSQL cluster. It stops when its test ends.
type Server struct {
	Addr string // host:port

	t         testing.TB
	dir, bin  string
	process   *testprog.Process
	databases atomic.Int64
}

// Start creates a cluster and runs it, which takes about a second. Tests that
// can share one should each take a NewDatabase.
func Start(t testing.TB) *Server {
	t.Helper()
	program, err := filepath.EvalSymlinks(testprog.Find(t, "postgres"))
	assert.NoError(t, err)
	// Not t.TempDir, which another user could not enter.
	dir, err := os.MkdirTemp("", "sluice-postgres-")
	assert.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	s := &Server{Addr: testprog.FreeAddr(t), t: t, dir: dir, bin: filepath.Dir(program)}
	assert.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte(Password), 0o644))
	s.prepareUser()
	initdb := s.command("initdb", "--pgdata=data", "--username=sluice", "--pwfile=password", "--auth=scram-sha-256",
		"--encoding=UTF8", "--locale=C", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.Restart()
	return s
}

// NewDatabase creates an empty database, and returns its URL.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	assert.NoError(t, err)
	defer conn.Close(ctx)
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	_, err = conn.Exec(ctx, "CREATE DATABASE "+name)
	assert.NoError(t, err)
	return s.url(name)
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://sluice:%s@%s/%s?sslmode=disable", Password, s.Addr, database)
}

// Stop ends the server as a crash would. What was committed stays.
func (s *Server) Stop() {
	s.process.Signal(syscall.SIGQUIT)
	s.process.Wait()
}

// Restart stops the server, if it runs, and starts it on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	if s.process != nil {
		s.Stop()
	}
	host, port, err := net.SplitHostPort(s.Addr)
	assert.NoError(s.t, err)
	s.process = testprog.Start(s.t, s.command("postgres", "-D", "data", "-h", host, "-p", port,
		"-c", "unix_socket_directories=", "-c", "fsync=off", "-c", "shared_buffers=32MB", "-c", "jit=off"))
	s.t.Cleanup(s.Stop) // SIGTERM would wait for every client to leave
	s.process.WaitOutput("ready to accept connections")
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = unprivileged()
	return cmd
}

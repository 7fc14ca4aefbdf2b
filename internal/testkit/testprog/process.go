package testprog

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It is long because only a failing test spends it.
const patience = 60 * time.Second

// A Process is a program that runs until its test ends.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output transcript
	exited chan struct{}
}

// Start runs cmd and stops it when the test ends. Output that cmd does not
// send elsewhere is kept, and shown if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.WaitDelay = time.Second // a child's child may hold the pipes open
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Wait reports the exit code
	}()
	t.Cleanup(func() {
		p.Stop()
		if t.Failed() {
			t.Logf("output of %s:\n%s", cmd, p.Output())
		}
	})
	return p
}

// Pid returns the id of the process.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns what the process has written so far.
func (p *Process) Output() string { return p.output.String() }

// Signal sends sig to the process, unless it has exited.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Stop asks the process to end, so that it can end its own children, and
// kills it if it has not within five seconds.
func (p *Process) Stop() {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second):
		p.Kill()
	}
}

// Kill ends the process as a crash would.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Wait waits for the process to exit and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s did not exit", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// WaitListening waits until addr accepts TCP connections.
func (p *Process) WaitListening(addr string) {
	p.t.Helper()
	p.await("a listener on "+addr, func() bool {
		conn, err := net.DialTimeout("tcp", addr, time.Second)
		return err == nil && conn.Close() == nil
	})
}

// WaitOutput waits until the output matches pattern, and returns the match
// followed by its groups.
func (p *Process) WaitOutput(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	p.await("output matching "+pattern, func() bool {
		match = re.FindStringSubmatch(p.Output())
		return match != nil
	})
	return match
}

// await is Eventually, but gives up as soon as the process has exited.
func (p *Process) await(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		select {
		case <-p.exited:
			if !done() {
				p.t.Fatalf("%s exited while waiting for %s", p.cmd, what)
			}
			return true
		default:
			return done()
		}
	})
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// FreeAddr returns a loopback address that nothing listens on, for programs
// that cannot listen on port 0 and report the result.
func FreeAddr(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// A transcript is a buffer that can be read while a process writes to it.
type transcript struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.buf.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.buf.String()
}

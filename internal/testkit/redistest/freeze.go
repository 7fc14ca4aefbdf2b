//go:build unix

package redistest

import "syscall"

// Freeze stops the process: its connections stay open, and nothing answers.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal syscall.Signal) {
	if err := s.process.Signal(signal); err != nil {
		s.t.Errorf("sending %v to Redis: %v", signal, err)
	}
}

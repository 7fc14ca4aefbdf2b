//go:build !unix

package postgrestest

import "syscall"

func unprivileged() *syscall.SysProcAttr { return nil }

func (s *Server) prepareUser() {}

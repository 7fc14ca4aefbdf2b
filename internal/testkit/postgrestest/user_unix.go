//go:build unix

package postgrestest

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/sluice/sluice/internal/testkit/assert"
)

// nobody is the user and group that run PostgreSQL for root, which it refuses to run as.
const nobody = 65534

func unprivileged() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

// prepareUser lets the user that runs the server reach its directory and its programs.
func (s *Server) prepareUser() {
	if os.Geteuid() != 0 {
		return
	}
	assert.NoError(s.t, os.Chown(s.dir, nobody, nobody))
	if s.command("postgres", "--version").Run() == nil {
		return
	}
	// The programs were unpacked in a checkout that only root can enter, such as
	// one under /root. They are in usr/lib/postgresql/VERSION/bin, and need usr/share.
	usr := filepath.Join(s.bin, "..", "..", "..", "..")
	bin, err := filepath.Rel(usr, s.bin)
	assert.NoError(s.t, err)
	copied := filepath.Join(s.dir, "usr")
	for _, part := range []string{"lib/postgresql", "share/postgresql"} {
		assert.NoError(s.t, os.CopyFS(filepath.Join(copied, part), os.DirFS(filepath.Join(usr, part))))
	}
	s.bin = filepath.Join(copied, bin)
}

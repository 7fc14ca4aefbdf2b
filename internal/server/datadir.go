package server

import "github.com/sluice/sluice/internal/store/datadir"

// lockDataDir comes before anything opens a file in the directory.
func (s *Server) lockDataDir() (err error) {
	if s.policy.DataDir != "" {
		s.dataDir, err = datadir.Open(string(s.policy.DataDir))
	}
	return err
}

// unlockDataDir comes after every such file is closed.
func (s *Server) unlockDataDir() error {
	if s.dataDir == nil {
		return nil
	}
	return s.dataDir.Close()
}

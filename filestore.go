package sluice

import (
	"log/slog"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/file"
	"github.com/sluice/sluice/internal/store/memory"
)

// A FileStore keeps usage in this process, and saves it in a directory so that
// it survives a restart. No decision waits for the disk. The price is that a
// crash loses the last second of usage, and may lose more of a limit whose
// period is under a minute. Concurrency slots end with the process. To share
// usage between processes, use Redis.
type FileStore struct {
	handle
	counts *file.Store
}

// OpenFileStore loads the usage saved in dir, which it makes if there is none.
// It fails if dir cannot be written, if another process or store holds it, or
// if its file is damaged. The store holds at most 256 MiB, as a MemoryStore does
// by default.
//
// If saving fails later, as on a full disk, limiting goes on. The store logs
// that to slog's default logger, and tries again.
func OpenFileStore(dir string) (*FileStore, error) {
	counts, err := file.LockAndOpen(dir, memory.Options{}, slog.Default())
	if err != nil {
		return nil, err
	}
	return &FileStore{handle: engine.NewBackend(nil, counts.Memory()), counts: counts}, nil
}

// Close saves all usage and gives up the directory. Limiters that are used
// afterwards go on counting, in memory only.
func (s *FileStore) Close() error {
	if s == nil || s.counts == nil {
		return nil
	}
	return s.counts.Close()
}

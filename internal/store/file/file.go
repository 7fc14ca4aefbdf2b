// Package file saves the counts of a memory store, so that they survive a restart.
//
// Twice a second it appends the states that have changed to one file. When most
// of that file is out of date, it writes a new one and renames it over the old.
package file

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"

	"github.com/sluice/sluice/internal/store/datadir"
	"github.com/sluice/sluice/internal/store/memory"
)

const (
	countsName    = "counts"
	newCountsName = "counts.new"
)

// Store saves in the background, so a crash loses the last second of changes. In
// return no decision waits for the disk, or fails with it. Do not use it for a
// count that several processes must share.
type Store struct {
	saver  *saver
	stop   chan struct{}
	done   sync.WaitGroup
	ownDir *datadir.Dir // set if Close has to give the directory up

	closeOnce sync.Once
	closeErr  error
}

// Open loads the counts in dir, and saves them there until Close. The caller
// closes dir after that.
func Open(dir *datadir.Dir, options memory.Options, log *slog.Logger) (*Store, error) {
	saver, err := openSaver(dir, options, log)
	if err != nil {
		return nil, err
	}
	s := &Store{saver: saver, stop: make(chan struct{})}
	s.done.Go(func() { saver.run(s.stop) })
	return s, nil
}

// LockAndOpen is Open for a store that has the directory at path to itself.
func LockAndOpen(path string, options memory.Options, log *slog.Logger) (*Store, error) {
	dir, err := datadir.Open(path)
	if err != nil {
		return nil, err
	}
	s, err := Open(dir, options, log)
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	s.ownDir = dir
	return s, nil
}

// Memory is the store that decides.
func (s *Store) Memory() *memory.Store { return s.saver.memory }

// Close saves every count. The memory store goes on deciding, but is not saved again.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		close(s.stop)
		s.done.Wait()
		if err := s.saver.close(); err != nil {
			s.closeErr = fmt.Errorf("the latest counts were not all saved: %w", err)
		}
		if s.ownDir != nil {
			s.closeErr = errors.Join(s.closeErr, s.ownDir.Close())
		}
	})
	return s.closeErr
}

func openSaver(dir *datadir.Dir, options memory.Options, log *slog.Logger) (*saver, error) {
	path := dir.Path(countsName)
	found, err := load(path, options)
	if errors.Is(err, fs.ErrNotExist) {
		return newSaver(dir, options, log)
	}
	if err != nil {
		return nil, err
	}
	current, err := openWriter(path, found.hashKey, found.size)
	if err != nil {
		return nil, err
	}
	if found.torn > 0 {
		log.Warn("the last write of counts was cut off, and is dropped", "file", path, "bytes", found.torn)
	}
	_ = os.Remove(dir.Path(newCountsName)) // a crash may have left it; the next rewrite replaces it anyway
	return &saver{dir: dir, log: log, memory: found.memory, hashKey: found.hashKey, current: current}, nil
}

// newSaver starts a directory that has no counts yet.
func newSaver(dir *datadir.Dir, options memory.Options, log *slog.Logger) (*saver, error) {
	s := &saver{dir: dir, log: log}
	_, _ = rand.Read(s.hashKey[:]) // it never fails
	options.HashKey = &s.hashKey
	s.memory = memory.New(options)
	if err := s.rewrite(nil); err != nil {
		return nil, fmt.Errorf("the file of counts cannot be made: %w", err)
	}
	return s, nil
}

package file

import (
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/sluice/sluice/internal/store/datadir"
	"github.com/sluice/sluice/internal/store/memory"
)

const (
	// saveEvery leaves the disk half of the second that a crash may lose.
	saveEvery = 500 * time.Millisecond
	// retryEvery is the pause after a rewrite that failed.
	retryEvery = 5 * time.Second

	// The file is rewritten once it is maxGrowth times the size of the memory
	// store, and slackBytes more.
	maxGrowth  = 3
	slackBytes = 1 << 20
	// maxPending is the most that a rewrite leaves to one sync, so that it never
	// keeps the next save waiting for long.
	maxPending = 4 << 20
)

// saver writes a memory store to its file. One goroutine at a time uses it.
type saver struct {
	dir     *datadir.Dir
	log     *slog.Logger
	memory  *memory.Store
	hashKey memory.HashKey

	current *writer // nil if the file could not be opened again after a rewrite
	next    *writer // set during a rewrite

	// failing says that a write has failed. The file may lack changes which the
	// memory store will not give out again, so only a rewrite ends it.
	failing bool
	retryAt time.Time

	records []memory.Record
	block   []byte
}

func (s *saver) run(stop <-chan struct{}) {
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		s.saveChanges()
		if s.needsRewrite() {
			s.tryRewrite(ticker.C)
		}
	}
}

// saveChanges appends the states that have changed, and waits for the disk.
// During a rewrite they go to the new file too.
func (s *saver) saveChanges() {
	for shard := range memory.Shards {
		s.records = s.memory.AppendUnsaved(s.records[:0], shard)
		s.appendRecords(s.current, s.next)
	}
	if s.current == nil || s.current.pending() == 0 {
		return
	}
	if err := s.current.commit(); err != nil {
		s.noteFailure(err)
	}
}

// appendRecords appends s.records to those of the writers that are not nil.
func (s *saver) appendRecords(writers ...*writer) {
	if len(s.records) == 0 {
		return
	}
	s.block = encodeBlock(s.block, s.records)
	clear(s.records) // let go of their logs
	for _, w := range writers {
		if w != nil {
			w.append(s.block)
		}
	}
}

func (s *saver) needsRewrite() bool {
	if s.failing {
		return !time.Now().Before(s.retryAt)
	}
	return s.current.size > maxGrowth*s.memory.Stats().Bytes+slackBytes
}

func (s *saver) tryRewrite(saveDue <-chan time.Time) {
	if err := s.rewrite(saveDue); err != nil {
		s.noteFailure(err)
		s.retryAt = time.Now().Add(retryEvery)
		return
	}
	if s.failing {
		s.failing = false
		s.memory.NoteSaveRecovered()
		s.log.Info("counts are being saved again", "file", s.dir.Path(countsName))
	}
}

// noteFailure counts every failure, and logs the first of a run of them.
func (s *saver) noteFailure(err error) {
	s.memory.NoteSaveFailed()
	if !s.failing {
		s.failing = true
		s.log.Error("counts cannot be saved; limiting goes on, but a restart would lose the latest",
			"file", s.dir.Path(countsName), "error", err)
	}
}

// rewrite replaces the file by one that has each state once. Whenever saveDue
// fires meanwhile, it saves the changes.
func (s *saver) rewrite(saveDue <-chan time.Time) error {
	path := s.dir.Path(newCountsName)
	next, err := createWriter(path, s.hashKey)
	if err != nil {
		return err
	}
	s.next = next
	err = s.writeAll(saveDue)
	s.next = nil

	err = errors.Join(err, next.finish())
	if err != nil {
		_ = os.Remove(path) // it only takes up room
		return err
	}
	return s.switchFiles(next.size)
}

// writeAll appends every state to s.next.
func (s *saver) writeAll(saveDue <-chan time.Time) error {
	for shard := range memory.Shards {
		s.records = s.memory.AppendAll(s.records[:0], shard)
		s.appendRecords(s.next)
		if s.next.pending() > maxPending {
			if err := s.next.commit(); err != nil {
				return err
			}
		}
		select {
		case <-saveDue:
			s.saveChanges()
		default:
		}
	}
	return nil
}

// switchFiles makes the new file, which has the given size, the current one.
func (s *saver) switchFiles(size int64) error {
	s.closeCurrent()
	if err := s.dir.Rename(newCountsName, countsName); err != nil {
		return err
	}
	var err error
	s.current, err = openWriter(s.dir.Path(countsName), s.hashKey, size)
	return err
}

func (s *saver) closeCurrent() {
	if s.current != nil {
		_ = s.current.file.Close() // all that matters in it has been committed
		s.current = nil
	}
}

// close saves every state, those of short limits too. It appends the changes
// first, since a disk may have room for them and not for a second file.
func (s *saver) close() error {
	s.saveChanges()
	err := s.rewrite(nil)
	s.closeCurrent()
	s.memory.StopTracking()
	return err
}

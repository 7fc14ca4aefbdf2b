package records

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxSpoolOnDisk   = 1 << 30
	maxSpoolInMemory = 64 << 20

	// Waiting batches are merged once there are this many, until one has this
	// size. Usage then takes room by the hour, and not by the second.
	compactAfter = 16
	compactUpTo  = 4 << 20

	// spoolName is that of a file: the writer, the first and last sequence
	// numbers that it holds, the times of their cuts, and its format.
	spoolName = "%s %d %d %d %d batch%d"
)

// A spool is the queue of batches that the database has not confirmed. They
// are in files, or in memory where there is no directory or it cannot be written.
//
// One goroutine at a time may push, and one at a time may call the methods that
// take batches out.
type spool struct {
	dir string // may be empty
	log *slog.Logger
	// writer names this process. Its batches are numbered from 1, and are
	// delivered in order.
	writer   string
	sequence int64
	// maxOnDisk and maxInMemory are in bytes.
	maxOnDisk, maxInMemory int64

	mu               sync.Mutex
	entries          []*entry
	onDisk, inMemory int64
}

// An entry is one batch, or several that follow each other, merged.
type entry struct {
	writer      string
	first, last int64
	// firstCut and lastCut are in Unix seconds.
	firstCut, lastCut int64
	size              int64
	data              []byte // nil if it is in a file
}

func (e *entry) fileName() string {
	name := fmt.Sprintf(spoolName, e.writer, e.first, e.last, e.firstCut, e.lastCut, batchFormat)
	return strings.ReplaceAll(name, " ", ".")
}

// openSpool takes over the batches that earlier processes left in dir.
func openSpool(dir string, log *slog.Logger) (*spool, error) {
	s := &spool{
		dir:         dir,
		log:         log,
		writer:      time.Now().UTC().Format("20060102T150405") + "-" + rand.Text(),
		maxOnDisk:   maxSpoolOnDisk,
		maxInMemory: maxSpoolInMemory,
	}
	if dir == "" {
		return s, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	found, err := s.listFiles()
	if err != nil {
		return nil, err
	}
	// A merged entry sorts before its parts, which a crash may have left beside it.
	slices.SortFunc(found, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.writer, b.writer), cmp.Compare(a.first, b.first), cmp.Compare(b.last, a.last))
	})
	var previous entry
	for _, e := range found {
		if e.writer == previous.writer && e.last <= previous.last {
			s.removeFile(e)
			continue
		}
		s.entries = append(s.entries, e)
		s.onDisk += e.size
		previous = *e
	}
	return s, nil
}

// listFiles passes over what is not a batch of this format, so a later release's files are left alone.
func (s *spool) listFiles() ([]*entry, error) {
	files, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	var entries []*entry
	for _, file := range files {
		if strings.HasSuffix(file.Name(), ".tmp") {
			_ = os.Remove(filepath.Join(s.dir, file.Name())) // a crash left it; it does no harm if it stays
			continue
		}
		e := new(entry)
		words := strings.ReplaceAll(file.Name(), ".", " ")
		_, err := fmt.Sscanf(words, spoolName, &e.writer, &e.first, &e.last, &e.firstCut, &e.lastCut, new(int))
		if err != nil || e.fileName() != file.Name() {
			continue
		}
		info, err := file.Info()
		if err != nil {
			return nil, err
		}
		e.size = info.Size()
		entries = append(entries, e)
	}
	return entries, nil
}

// push adds an encoded batch at the end, and reports whether there was room.
func (s *spool) push(data []byte) bool {
	s.sequence++
	cut := time.Now().Unix()
	e := &entry{writer: s.writer, first: s.sequence, last: s.sequence, firstCut: cut, lastCut: cut, size: int64(len(data)), data: data}

	_, onDisk, inMemory := s.size()
	if s.dir != "" && onDisk+e.size <= s.maxOnDisk {
		if err := s.moveToFile(e); err != nil {
			s.log.Error("cannot write records to data_dir, so they wait in memory", "error", err)
		}
	}
	if e.data != nil && inMemory+e.size > s.maxInMemory {
		return false
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = append(s.entries, e)
	s.countLocked(e, +1)
	return true
}

// size returns how many entries wait, and their bytes.
func (s *spool) size() (entries int, onDisk, inMemory int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.entries), s.onDisk, s.inMemory
}

// halfFull reports whether half of the room on disk or in memory is used.
func (s *spool) halfFull() bool {
	_, onDisk, inMemory := s.size()
	return onDisk > s.maxOnDisk/2 || inMemory > s.maxInMemory/2
}

func (s *spool) countLocked(e *entry, sign int64) {
	if e.data == nil {
		s.onDisk += sign * e.size
	} else {
		s.inMemory += sign * e.size
	}
}

// waiting returns the entries, oldest first.
func (s *spool) waiting() []*entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.entries)
}

// read returns an entry's encoded batch.
func (s *spool) read(e *entry) ([]byte, error) {
	if e.data != nil {
		return e.data, nil
	}
	return os.ReadFile(filepath.Join(s.dir, e.fileName()))
}

// replace puts other entries, or none, in the place of some that follow each other.
func (s *spool) replace(old []*entry, with ...*entry) {
	s.mu.Lock()
	start := slices.Index(s.entries, old[0])
	s.entries = slices.Replace(s.entries, start, start+len(old), with...)
	for _, e := range old {
		s.countLocked(e, -1)
	}
	for _, e := range with {
		s.countLocked(e, +1)
	}
	s.mu.Unlock()

	for _, e := range old {
		if e.data == nil {
			s.removeFile(e)
		}
	}
}

// compact merges the small entries at the end. It never takes the oldest
// entry, which the database may have received without confirming it.
func (s *spool) compact() error {
	entries := s.waiting()
	start := len(entries)
	for start > 1 && entries[start-1].writer == s.writer && entries[start-1].size < compactUpTo {
		start--
	}
	parts := entries[start:]
	if len(parts) < compactAfter {
		return nil
	}

	sum := newBatch()
	for _, part := range parts {
		data, err := s.read(part)
		if err != nil {
			return err
		}
		if err := sum.add(data); err != nil {
			return err
		}
	}
	data := sum.encode()
	oldest, newest := parts[0], parts[len(parts)-1]
	merged := &entry{
		writer:   s.writer,
		first:    oldest.first,
		last:     newest.last,
		firstCut: oldest.firstCut,
		lastCut:  newest.lastCut,
		size:     int64(len(data)),
		data:     data,
	}
	if s.dir != "" {
		if err := s.moveToFile(merged); err != nil {
			return err
		}
	}
	s.replace(parts, merged)
	return nil
}

// moveToFile writes an entry's file, whole or not at all.
func (s *spool) moveToFile(e *entry) error {
	file, err := os.CreateTemp(s.dir, "*.tmp")
	if err != nil {
		return err
	}
	_, err = file.Write(e.data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), filepath.Join(s.dir, e.fileName()))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	e.data = nil
	return nil
}

func (s *spool) removeFile(e *entry) {
	// A file that stays is sent again after a restart, and the database ignores it.
	_ = os.Remove(filepath.Join(s.dir, e.fileName()))
}

package file

import (
	"errors"
	"os"

	"github.com/sluice/sluice/internal/store/memory"
)

// writer appends blocks to one file. An append reports nothing: its error comes
// from the next commit.
type writer struct {
	file    *os.File
	hashKey memory.HashKey
	durable int64 // the length that has reached the disk
	size    int64
	err     error // the first since the last commit
}

// createWriter starts a file with no blocks, in place of any at path.
func createWriter(path string, hashKey memory.HashKey) (*writer, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return &writer{file: f, hashKey: hashKey, durable: headerSize, size: headerSize}, nil
}

// openWriter goes on after the first size bytes of a file, and drops the rest.
func openWriter(path string, hashKey memory.HashKey, size int64) (*writer, error) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	// A process that was killed may have left its last write in the system's cache only.
	if err := errors.Join(f.Truncate(size), f.Sync()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &writer{file: f, hashKey: hashKey, durable: size, size: size}, nil
}

func (w *writer) append(block []byte) {
	if w.err == nil {
		_, w.err = w.file.WriteAt(block, w.size)
		w.size += int64(len(block))
	}
}

// pending is the number of bytes appended since the last commit.
func (w *writer) pending() int64 {
	return w.size - w.durable
}

// commit waits until the disk has what was appended. If it fails, the file is
// as the last commit left it.
//
// The header gets the length of the commit before, which is on the disk already.
// So it is true in whatever order the disk takes the two writes.
func (w *writer) commit() error {
	if w.err == nil {
		w.err = w.syncWithHeader(w.durable)
	}
	if w.err == nil {
		w.durable = w.size
		return nil
	}
	err := errors.Join(w.err, w.file.Truncate(w.durable))
	w.size = w.durable
	w.err = nil
	return err
}

// finish commits and closes a file that is not in use yet, so that its header
// can vouch for all of it.
func (w *writer) finish() error {
	if w.err == nil {
		w.err = w.syncWithHeader(w.size)
	}
	return errors.Join(w.err, w.file.Close())
}

func (w *writer) syncWithHeader(durable int64) error {
	h := header{hashKey: w.hashKey, durable: durable}
	if _, err := w.file.WriteAt(h.encode(), 0); err != nil {
		return err
	}
	return w.file.Sync()
}

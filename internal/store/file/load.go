package file

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/sluice/sluice/internal/store/memory"
)

// loaded is what a file held.
type loaded struct {
	memory  *memory.Store
	hashKey memory.HashKey
	size    int64 // up to the end of the last whole block
	torn    int64 // the bytes after that
}

// load reads the file at path into a new memory store. It never writes to it.
func load(path string, options memory.Options) (loaded, error) {
	f, err := os.Open(path)
	if err != nil {
		return loaded{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return loaded{}, err
	}
	r := &reader{source: bufio.NewReader(f), size: info.Size()}

	h, err := r.readHeader()
	if err != nil {
		return loaded{}, explain(path, 0, err)
	}
	options.HashKey = &h.hashKey
	counts := memory.New(options)
	for r.offset < r.size || r.offset < h.durable {
		records, err := r.readBlock()
		cutOff := errors.Is(err, errCutShort) || errors.Is(err, errChecksum)
		if cutOff && r.offset >= h.durable {
			break
		}
		if err != nil {
			return loaded{}, explain(path, r.offset, err)
		}
		counts.Restore(records)
	}
	return loaded{memory: counts, hashKey: h.hashKey, size: r.offset, torn: r.size - r.offset}, nil
}

// explain says what is wrong with the file, and how to go on.
func explain(path string, offset int64, err error) error {
	var (
		unreadable *os.PathError
		tooNew     versionError
	)
	switch {
	case errors.As(err, &unreadable):
		return err
	case errors.As(err, &tooNew):
		return fmt.Errorf("%s cannot be read (%w): run the release that wrote it, or move it away to start with no counts", path, err)
	default:
		return fmt.Errorf("%s is damaged at byte %d (%w): restore it from a backup, or move it away to start with no counts", path, offset, err)
	}
}

// reader reads a file from its start. After an error, offset is where the
// faulty part begins.
type reader struct {
	source io.Reader
	size   int64
	offset int64

	block   []byte
	records []memory.Record
}

func (r *reader) readHeader() (header, error) {
	var b [headerSize]byte
	if r.size < headerSize {
		return header{}, errCutShort
	}
	if _, err := io.ReadFull(r.source, b[:]); err != nil {
		return header{}, err
	}
	r.offset = headerSize
	return decodeHeader(&b)
}

// readBlock returns records that are valid until its next call.
func (r *reader) readBlock() ([]memory.Record, error) {
	room := r.size - r.offset - blockHeaderSize
	if room < 0 {
		return nil, errCutShort
	}
	r.block = r.block[:0]
	if err := r.readMore(blockHeaderSize); err != nil {
		return nil, err
	}
	size := bodySize(r.block)
	if size > uint64(room) {
		return nil, errCutShort
	}
	if err := r.readMore(int(size)); err != nil {
		return nil, err
	}

	var err error
	r.records, err = decodeBlock(r.records, r.block)
	if err != nil {
		return nil, err
	}
	r.offset += int64(len(r.block))
	return r.records, nil
}

// readMore adds the next n bytes to r.block.
func (r *reader) readMore(n int) error {
	start := len(r.block)
	r.block = slices.Grow(r.block, n)[:start+n]
	_, err := io.ReadFull(r.source, r.block[start:])
	return err
}

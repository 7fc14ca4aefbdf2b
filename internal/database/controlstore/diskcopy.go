package controlstore

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/internal/policy/controls"
)

const (
	// FileName is the name of the copy in the data directory.
	FileName   = "controls.jsonl"
	copyFormat = 1
	// spareLines is how many outdated lines a small copy may gather.
	spareLines = 1000
)

// A diskCopy is a file of the last known controls: a line of header, and then
// a line for each change, of which a later one replaces an earlier.
//
// The database has the truth, so a failure here is logged and stops nothing.
type diskCopy struct {
	path  string
	log   *slog.Logger
	lines int
	// whole says that the file has every change so far, so the next can be appended.
	whole bool
}

type copyHeader struct {
	Format    int    `json:"format"`
	DigestKey []byte `json:"digest_key"`
}

// A copyLine adds the fields that the admin API does not show.
type copyLine struct {
	controls.Control
	Counted  []byte `json:"counted,omitempty"`
	KeyParts string `json:"key_parts,omitempty"`
	Sequence int64  `json:"sequence"`
}

func newDiskCopy(dir string, log *slog.Logger) *diskCopy {
	return &diskCopy{path: filepath.Join(dir, FileName), log: log}
}

// read returns the digest key and the changes in order, as far as they can be read.
func (d *diskCopy) read() (key []byte, changes []*controls.Control) {
	key, changes, err := readCopy(d.path)
	tornByCrash := errors.Is(err, io.ErrUnexpectedEOF)
	if err != nil && !tornByCrash && !errors.Is(err, os.ErrNotExist) {
		d.log.Warn("the copy of the controls cannot be read whole; some may be missing until the database answers", "file", d.path, "error", err)
	}
	return key, changes
}

func readCopy(path string) (key []byte, changes []*controls.Control, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	var header copyHeader
	if err := decoder.Decode(&header); err != nil {
		return nil, nil, err
	}
	if header.Format != copyFormat {
		return nil, nil, fmt.Errorf("it has format %d, and this release reads format %d", header.Format, copyFormat)
	}
	for decoder.More() {
		var line copyLine
		if err := decoder.Decode(&line); err != nil {
			return header.DigestKey, changes, err
		}
		c := &line.Control
		c.Counted = string(line.Counted)
		c.KeyParts = line.KeyParts
		c.Sequence = line.Sequence
		changes = append(changes, c)
	}
	return header.DigestKey, changes, nil
}

// needsRewrite reports whether the file lacks a change, or is mostly outdated lines.
func (d *diskCopy) needsRewrite(inForce int) bool {
	return !d.whole || d.lines > 2*inForce+spareLines
}

// add appends changes.
func (d *diskCopy) add(changes []*controls.Control) {
	d.lines += len(changes)
	d.finish(writeLines(d.path, os.O_APPEND, nil, changes))
}

// rewrite replaces the file in one step.
func (d *diskCopy) rewrite(key []byte, inForce []*controls.Control) {
	d.lines = len(inForce)
	next := d.path + ".new"
	err := writeLines(next, os.O_CREATE|os.O_TRUNC, &copyHeader{Format: copyFormat, DigestKey: key}, inForce)
	if err == nil {
		err = os.Rename(next, d.path)
	}
	d.finish(err)
}

func (d *diskCopy) finish(err error) {
	d.whole = err == nil
	if err != nil {
		d.log.Warn("cannot write the copy of the controls; a start while the database is down would have older ones", "error", err)
	}
}

// writeLines writes the header, unless it is nil, and the changes, and syncs them.
func writeLines(path string, mode int, header *copyHeader, changes []*controls.Control) error {
	file, err := os.OpenFile(path, os.O_WRONLY|mode, 0o600)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	encoder := json.NewEncoder(buffer)
	if header != nil {
		_ = encoder.Encode(header) // Flush reports a failed write
	}
	for _, c := range changes {
		_ = encoder.Encode(copyLine{Control: *c, Counted: []byte(c.Counted), KeyParts: c.KeyParts, Sequence: c.Sequence})
	}
	return errors.Join(buffer.Flush(), file.Sync(), file.Close())
}

package accesslog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"unsafe"
)

// Input is one log.
type Input struct {
	Name string
	Open func() (io.ReadCloser, error)
	// Once marks a pipe, which cannot be opened a second time.
	Once bool
	// Size is in bytes as stored, or zero for a pipe.
	Size int64
}

// File is the log at path, which may be a named pipe.
func File(path string) (Input, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Input{}, fmt.Errorf("cannot read the log %s: %w", path, cause(err))
	}
	if info.IsDir() {
		return Input{}, fmt.Errorf("%s is a directory; name the log files in it", path)
	}
	open := func() (io.ReadCloser, error) { return os.Open(path) }
	return Input{Name: path, Open: open, Once: !info.Mode().IsRegular(), Size: info.Size()}, nil
}

// Stream is a log that can be read once.
func Stream(name string, r io.Reader) Input {
	return Input{Name: name, Once: true, Open: func() (io.ReadCloser, error) { return io.NopCloser(r), nil }}
}

// cause drops the path that the caller's message already gives.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// source is an input being read.
type source struct {
	Input
	parser *parser
	stats  *Stats
	file   io.ReadCloser
	lines  *lines

	records   int64
	firstSkip *Skip
	// mark is how far in time the source has been read: the earlier of its last
	// two records, so that a single stray date does not move it.
	mark, last int64
}

// Read counts the stored bytes, for progress.
func (s *source) Read(p []byte) (int, error) {
	n, err := s.file.Read(p)
	s.stats.Bytes += int64(n)
	return n, err
}

func (s *source) open() (err error) {
	if s.file, err = s.Open(); err != nil {
		s.file = nil
		return err
	}
	s.lines, err = newLines(s)
	return err
}

func (s *source) close() {
	if s.file != nil {
		_ = s.file.Close() // only read from
	}
	s.file, s.lines = nil, nil
}

// next reads one line. It reports whether that filled r, and returns io.EOF at the end.
func (s *source) next(r *Record) (bool, error) {
	if s.lines == nil {
		if err := s.open(); err != nil {
			return false, s.failure(err)
		}
	}
	if !s.lines.next() {
		return false, s.finish()
	}
	if s.lines.tooLong {
		s.skip(fmt.Errorf("longer than %d KiB", MaxLine>>10), "")
		return false, nil
	}
	// This view of the scanner's buffer lasts until the next line. Whatever outlives it is copied.
	line := unsafe.String(unsafe.SliceData(s.lines.Bytes()), len(s.lines.Bytes()))
	// Files joined with cat keep their marks, and a truncated file is padded with zeros.
	line = plain(strings.TrimLeft(strings.TrimPrefix(line, "\ufeff"), "\x00"))
	if line == "" {
		return false, nil
	}
	if err := s.parser.parse(line, r); err != nil {
		s.skip(err, line)
		return false, nil
	}
	if s.records++; s.records == 1 {
		s.last = r.Time
	}
	s.mark, s.last = min(s.last, r.Time), r.Time
	return true, nil
}

// colourCode also matches the "erase to the end of the line" that grep adds to each.
var colourCode = regexp.MustCompile("\x1b\\[[0-9;:]*[mK]")

// plain undoes what a terminal or a web page adds to a line on its way to a file.
// In JSON a no-break space can be part of a value; the other formats log it escaped.
func plain(line string) string {
	if strings.IndexByte(line, '\x1b') >= 0 {
		line = colourCode.ReplaceAllLiteralString(line, "")
	}
	if line = strings.TrimSpace(line); strings.HasPrefix(line, "{") {
		return line
	}
	return strings.ReplaceAll(line, "\u00a0", " ")
}

func (s *source) finish() error {
	if err := s.lines.Err(); err != nil {
		return s.failure(err)
	}
	if s.records == 0 && s.firstSkip != nil {
		return fmt.Errorf("%s has no readable line (line %d: %s); the supported formats are %s",
			s.Name, s.firstSkip.Line, s.firstSkip.Reason, Supported)
	}
	return io.EOF
}

func (s *source) failure(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("cannot read the log %s: its gzip data is cut short", s.Name)
	}
	return fmt.Errorf("cannot read the log %s: %w", s.Name, cause(err))
}

func (s *source) skip(reason error, line string) {
	s.stats.Skipped++
	if s.firstSkip != nil && len(s.stats.Skips) == maxSkips {
		return
	}
	skip := Skip{File: s.Name, Line: s.lines.number, Reason: reason.Error(), Start: excerpt(line)}
	if s.firstSkip == nil {
		s.firstSkip = &skip
	}
	if len(s.stats.Skips) < maxSkips {
		s.stats.Skips = append(s.stats.Skips, skip)
	}
}

// excerpt stops before a query or a JSON object, where a key may be.
func excerpt(line string) string {
	line = line[:min(len(line), 60)]
	if i := strings.IndexAny(line, "?{"); i >= 0 {
		line = line[:i]
	}
	return strings.Clone(line)
}

package accesslog

import (
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip" // faster than the standard one: see docs/performance.md
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the length in bytes from which a line is skipped.
const MaxLine = 256 << 10

// lines splits a log, plain or gzipped, at LF, CRLF or CR.
type lines struct {
	*bufio.Scanner
	number int64
	// tooLong marks a line that was discarded as it was read; its text is only its tail.
	tooLong bool
}

func newLines(r io.Reader) (*lines, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	r = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		r = unzipped
	}
	l := &lines{Scanner: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))}
	l.Buffer(nil, 2*MaxLine)
	l.Split(l.split)
	return l, nil
}

func (l *lines) next() bool {
	l.number++
	l.tooLong = false
	return l.Scan()
}

func (l *lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = len(data)
	}
	advance = end + 1
	if cr := bytes.IndexByte(data[:end], '\r'); cr >= 0 && cr < end-1 {
		end, advance = cr, cr+1
	}
	l.tooLong = l.tooLong || end >= MaxLine
	switch {
	case advance <= len(data):
		return advance, data[:end], nil
	case atEOF && len(data) > 0:
		return len(data), data, nil
	case l.tooLong && len(data) > 1:
		// One byte stays, so that the line is still reported if the file ends here.
		return len(data) - 1, nil, nil
	}
	return 0, nil, nil
}

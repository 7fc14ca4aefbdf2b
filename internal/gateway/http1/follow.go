package http1

import (
	"bytes"
	"strconv"
	"strings"
)

// maxFollowedLine is far above any line that net/http accepts from a client.
const maxFollowedLine = 1 << 20

// The part of a request that a Follower's next line belongs to.
type part int

const (
	requestLine part = iota
	headerLine
	chunkSize
	trailerLine
)

// A Follower watches the requests that net/http reads from a connection, to find
// one whose end is in doubt: it has a Transfer-Encoding, and either a Content-Length
// or the version HTTP/1.0. net/http drops one header and does not tell its handler.
//
// It validates nothing else, since net/http ends the connection at a malformed request.
type Follower struct {
	clearHeads int
	stopped    bool // nothing after a doubtful request can be trusted

	next part
	line []byte // the start of a line whose end has yet to come
	skip uint64 // bytes of body before the next line
	head followedHead
}

type followedHead struct {
	isHTTP10  bool
	hasCoding bool
	hasLength bool
	length    int64
}

// ClearHeads is how many whole heads have passed, before any that is in doubt.
func (f *Follower) ClearHeads() int { return f.clearHeads }

// Follow takes the next bytes of the connection.
func (f *Follower) Follow(data []byte) {
	for len(data) > 0 && !f.stopped {
		if f.skip > 0 {
			n := min(f.skip, uint64(len(data)))
			f.skip -= n
			data = data[n:]
			continue
		}
		piece, rest, isWhole := bytes.Cut(data, []byte("\n"))
		data = rest
		f.line = append(f.line, piece...)
		if isWhole {
			f.takeLine(bytes.TrimSuffix(f.line, []byte("\r")))
			f.line = f.line[:0]
		} else if len(f.line) > maxFollowedLine {
			f.stopped = true
		}
	}
}

func (f *Follower) takeLine(line []byte) {
	switch f.next {
	case requestLine:
		if len(bytes.Trim(line, "\r")) > 0 {
			f.head = followedHead{isHTTP10: bytes.HasSuffix(line, []byte(" HTTP/1.0"))}
			f.next = headerLine
		}
	case headerLine:
		if len(line) > 0 {
			f.takeField(line)
		} else {
			f.endHead()
		}
	case chunkSize:
		f.takeChunkSize(string(line))
	case trailerLine:
		if len(line) == 0 {
			f.next = requestLine
		}
	}
}

func (f *Follower) takeField(line []byte) {
	name, value, _ := bytes.Cut(line, []byte(":"))
	switch {
	case bytes.EqualFold(name, []byte("Transfer-Encoding")):
		f.head.hasCoding = true
	case bytes.EqualFold(name, []byte("Content-Length")):
		f.head.length, f.head.hasLength = parseLength(trimSpace(string(value)))
		f.stopped = !f.head.hasLength
	}
}

func (f *Follower) endHead() {
	if f.head.hasCoding && (f.head.hasLength || f.head.isHTTP10) {
		f.stopped = true
		return
	}
	f.clearHeads++
	if f.head.hasCoding {
		f.next = chunkSize
	} else {
		f.skip = uint64(f.head.length)
		f.next = requestLine
	}
}

func (f *Follower) takeChunkSize(line string) {
	digits, _, _ := strings.Cut(line, ";")
	size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 63)
	switch {
	case err != nil:
		f.stopped = true
	case size == 0:
		f.next = trailerLine
	default:
		f.skip = size + uint64(len("\r\n"))
	}
}

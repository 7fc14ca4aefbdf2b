package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
)

const (
	// MaxReplyHead bounds the head of a reply, with those of any 1xx replies before it.
	MaxReplyHead = 1 << 20
	// maxTrailer is net/http's bound too.
	maxTrailer = 4 << 10
	// maxKeptHead is the largest head whose memory is kept for the next.
	maxKeptHead = 16 << 10
)

// UnknownLength stands for a length that a message does not state.
const UnknownLength = -1

// A Reply is the head of a reply, without what describes only its connection.
type Reply struct {
	Status int
	// Fields are the end-to-end header lines in their order, apart from Content-Length.
	Fields []Field
	// Length is the stated length of the body, or UnknownLength. A reply to HEAD
	// states one, and has no body.
	Length int64
	// Announced names the trailers that the reply says will follow its body.
	Announced []string
	// Trailer is set once the body has been read to its end.
	Trailer []Field
}

// HasBody reports whether a reply with this status, to a request of this method, has a body.
func HasBody(method string, status int) bool {
	if method == http.MethodHead {
		return false
	}
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

// A ReplyReader reads the replies that come on one connection.
//
// Unlike a request, an odd reply cannot be left to net/http. If its meaning is
// clear it is repaired, and otherwise it is an error. Either way the connection
// is not reusable, since its two ends may disagree on where the reply ends.
type ReplyReader struct {
	// Reply is the one read last. Its strings stay valid, but its slices are overwritten.
	Reply

	in        *bufio.Reader
	parser    fieldParser
	head      []byte
	headBytes int // read since the last final reply

	chunks    io.Reader // nil unless the body is chunked
	remaining int64     // of a body that is not chunked; UnknownLength if it ends with the connection
	ended     bool
	mustClose bool
}

// NewReplyReader returns a reader of the replies on conn.
func NewReplyReader(conn io.Reader) *ReplyReader {
	return &ReplyReader{in: bufio.NewReader(conn), parser: fieldParser{repair: true}}
}

// Next reads the head of the next reply to a request of this method. A status
// under 200 is followed by another reply.
func (r *ReplyReader) Next(method string) error {
	if cap(r.head) > maxKeptHead {
		r.head, r.parser.spans, r.Fields = nil, nil, nil
	}
	r.ended = false
	if err := r.readLines(MaxReplyHead - r.headBytes); err != nil {
		return err
	}
	r.headBytes += len(r.head)

	lineLength := bytes.IndexByte(r.head, '\n') + 1
	status, isHTTP11, err := parseStatusLine(r.head[:lineLength])
	if err != nil {
		return err
	}
	fields, _, err := r.parser.parse(r.Fields[:0], r.head, lineLength)
	if err != nil {
		return err
	}
	r.Reply = Reply{Status: status, Fields: fields, Length: UnknownLength}
	if r.parser.repaired || !bytes.HasSuffix(r.head[:lineLength], []byte("\r\n")) {
		r.mustClose = true
	}
	if status >= http.StatusOK {
		r.headBytes = 0
	}
	if err := r.frame(method, isHTTP11); err != nil {
		return err
	}
	r.dropHopByHop(isHTTP11)
	return nil
}

// readLines reads into head up to and including an empty line.
func (r *ReplyReader) readLines(limit int) error {
	r.head = r.head[:0]
	for lineStart := 0; ; {
		piece, err := r.in.ReadSlice('\n')
		r.head = append(r.head, piece...)
		switch {
		case len(r.head) > limit:
			return errors.New("the reply's headers or trailers are too long")
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil:
			return unexpectedEOF(err)
		}
		line := r.head[lineStart:]
		if string(line) == "\r\n" || string(line) == "\n" {
			return nil
		}
		// Another protocol may never send an empty line, so do not wait for one.
		isStatusLine := lineStart == 0 && r.chunks == nil
		if isStatusLine && !bytes.HasPrefix(line, []byte("HTTP/")) {
			return errMalformedStatus
		}
		lineStart = len(r.head)
	}
}

var errMalformedStatus = errors.New("the reply does not begin with a status line of HTTP/1")

func parseStatusLine(line []byte) (status int, isHTTP11 bool, err error) {
	line = bytes.TrimSuffix(line, []byte("\n"))
	line = bytes.TrimSuffix(line, []byte("\r"))
	version, rest, _ := bytes.Cut(line, []byte(" "))
	code, reason, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	isHTTP11 = string(version) == "HTTP/1.1"
	if !isHTTP11 && string(version) != "HTTP/1.0" || len(code) != 3 || !isValue(reason) {
		return 0, false, errMalformedStatus
	}
	number, ok := parseLength(string(code))
	if !ok || number < http.StatusContinue {
		return 0, false, errMalformedStatus
	}
	return int(number), isHTTP11, nil
}

// frame works out where the body ends.
func (r *ReplyReader) frame(method string, isHTTP11 bool) error {
	var isChunked bool
	var stated string
	for _, field := range r.Fields {
		switch field.Name {
		case "Transfer-Encoding":
			if isChunked || !isHTTP11 || !isWord(field.Value, "chunked") {
				return errors.New("the reply has a Transfer-Encoding other than one chunked in HTTP/1.1")
			}
			isChunked = true
		case "Content-Length":
			length, ok := parseLength(field.Value)
			if !ok || stated != "" && stated != field.Value {
				return errors.New("the reply's Content-Length is not one number")
			}
			if stated != "" {
				r.mustClose = true
			}
			stated, r.Length = field.Value, length
		}
	}
	if isChunked && stated != "" {
		r.Length = UnknownLength
		r.mustClose = true
	}

	r.remaining = r.Length
	switch {
	case !HasBody(method, r.Status):
		r.ended = true
		// HEAD and 304 describe a body that is not sent. Any other may really send it.
		describesBody := method == http.MethodHead || r.Status == http.StatusNotModified
		if !describesBody && (isChunked || r.Length > 0) {
			r.mustClose = true
		}
	case isChunked:
		r.chunks = httputil.NewChunkedReader(r.in)
	case r.Length == UnknownLength:
		r.mustClose = true
	case r.Length == 0:
		r.ended = true
	}
	if isChunked {
		return r.readAnnounced()
	}
	return nil
}

func (r *ReplyReader) readAnnounced() error {
	for _, field := range r.Fields {
		if field.Name != "Trailer" {
			continue
		}
		for name := range strings.SplitSeq(field.Value, ",") {
			name = http.CanonicalHeaderKey(trimSpace(name))
			if isFraming(name) {
				return errors.New("the reply announces a trailer that would frame it")
			}
			if name != "" {
				r.Announced = append(r.Announced, name)
			}
		}
	}
	return nil
}

func isFraming(name string) bool {
	return name == "Content-Length" || name == "Transfer-Encoding" || name == "Trailer"
}

// dropHopByHop acts on Connection, and leaves only the end-to-end fields.
func (r *ReplyReader) dropHopByHop(isHTTP11 bool) {
	keepAlive := isHTTP11
	var named map[string]bool
	for _, field := range r.Fields {
		if field.Name != "Connection" {
			continue
		}
		for option := range strings.SplitSeq(field.Value, ",") {
			option = trimSpace(option)
			switch {
			case isWord(option, "keep-alive"):
				keepAlive = true
			case isWord(option, "close"):
				r.mustClose = true
			case named == nil:
				named = map[string]bool{http.CanonicalHeaderKey(option): true}
			default:
				named[http.CanonicalHeaderKey(option)] = true
			}
		}
	}
	if !keepAlive {
		r.mustClose = true
	}
	r.Fields = slices.DeleteFunc(r.Fields, func(field Field) bool {
		return field.Name == "Content-Length" || IsHopByHop(field.Name) || named[field.Name]
	})
}

// Read reads the body, without its framing. It returns io.EOF with the last
// bytes of a body of stated length.
func (r *ReplyReader) Read(p []byte) (int, error) {
	switch {
	case r.ended:
		return 0, io.EOF
	case r.chunks != nil:
		return r.readChunks(p)
	case r.remaining == UnknownLength:
		return r.in.Read(p)
	}
	n, err := r.in.Read(p[:min(int64(len(p)), r.remaining)])
	r.remaining -= int64(n)
	if r.remaining == 0 {
		r.ended = true
		return n, io.EOF
	}
	return n, unexpectedEOF(err)
}

// TakeBody reads the rest of the body without copying it, if its length is stated
// and all of it has arrived. The bytes are valid until the next reply is read.
func (r *ReplyReader) TakeBody() (body []byte, ok bool) {
	if r.ended {
		return nil, true
	}
	if r.remaining == UnknownLength || r.remaining > int64(r.in.Buffered()) {
		return nil, false
	}
	body, _ = r.in.Peek(int(r.remaining)) // neither can fail for bytes that are buffered
	_, _ = r.in.Discard(len(body))
	r.ended = true
	return body, true
}

func (r *ReplyReader) readChunks(p []byte) (int, error) {
	n, err := r.chunks.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if n > 0 {
		return n, nil // the trailer may be slow to come, and must not hold these bytes up
	}
	if err := r.readTrailer(); err != nil {
		return 0, err
	}
	r.chunks = nil
	r.ended = true
	return 0, io.EOF
}

// readTrailer repairs nothing, since the head has been passed on already.
func (r *ReplyReader) readTrailer() error {
	if err := r.readLines(maxTrailer); err != nil {
		return err
	}
	if string(r.head) == "\r\n" {
		return nil
	}
	var strict fieldParser
	fields, _, err := strict.parse(nil, r.head, 0)
	r.Trailer = slices.DeleteFunc(fields, func(field Field) bool { return isFraming(field.Name) })
	return err
}

// Ended reports whether nothing of the body is left to read.
func (r *ReplyReader) Ended() bool { return r.ended }

// Reusable reports whether the connection can carry another request: the reply
// was read to its end, was in no way odd, and has nothing behind it.
func (r *ReplyReader) Reusable() bool {
	return r.ended && !r.mustClose && r.in.Buffered() == 0
}

func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

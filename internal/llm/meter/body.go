package meter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"

	"github.com/sluice/sluice/internal/httpreply"
)

const (
	// DefaultMaxBody is the usual limit on a request body, in bytes.
	DefaultMaxBody = 32 << 20
	// LargestMaxBody is the highest such limit that Buffers can serve.
	LargestMaxBody = 128 << 20

	bufferedBytes = 256 << 20

	codeBusy = "TOO_MANY_LARGE_REQUESTS"
)

// Buffers bounds the memory of the request bodies that are held at one time.
// The zero value is ready to use.
type Buffers struct {
	room httpreply.Room
}

// Take counts n more bytes if there is room, or gives back -n.
func (b *Buffers) Take(n int64) bool { return b.room.Take(n, bufferedBytes) }

// A body is a request's body, held in memory until the next handler has read
// it. A transport may read or close it after that handler has returned.
type body struct {
	buffers *Buffers

	mu     sync.Mutex
	data   []byte // what is still to be read
	taken  int64  // its share of buffers
	opened bool   // the next handler began to read
	// unread is the rest of a body that fill gave up on.
	unread    io.Reader
	undecoded bool // unread is the whole body, as it was sent
}

// resize changes the body's share of the buffers, if there is room.
func (b *body) resize(n int64) bool {
	if !b.buffers.Take(n - b.taken) {
		return false
	}
	b.taken = n
	return true
}

// fill reads and decompresses the body of r. Memory is taken as bytes arrive,
// so a sender cannot hold much of it by announcing a length.
func (b *body) fill(r *http.Request, limit int64) *httpreply.Refusal {
	if r.ContentLength > limit {
		return tooLarge(limit)
	}
	name := contentEncoding(r.Header)
	coding, ok := codingNamed(name)
	switch {
	case !ok:
		return &httpreply.Refusal{
			Status: http.StatusUnsupportedMediaType, Code: "UNSUPPORTED_ENCODING",
			Message: "The request's Content-Encoding is not supported. Send gzip, deflate, br, zstd or none.",
		}
	case r.Body == nil:
		return nil
	case !b.resize(coding.memory):
		return Busy()
	}
	expected := limit
	if name == "" && r.ContentLength > 0 {
		expected = r.ContentLength
	}
	sent := &io.LimitedReader{R: r.Body, N: limit + 1}
	defer func() { sent.N = math.MaxInt64 }()
	// Opening reads a header, which has to be put back if it is not the coding's.
	var head bytes.Buffer
	start := struct{ io.Reader }{io.TeeReader(sent, &head)}
	source, err := coding.open(&start)
	start.Reader, b.unread = sent, source
	if b.undecoded = err != nil; b.undecoded {
		b.unread = io.MultiReader(&head, sent)
	}
	for err == nil {
		if len(b.data) == cap(b.data) {
			// The byte to spare finds the end, or that there is too much.
			size := min(max(4*int64(len(b.data)), httpreply.SmallBody-1), expected) + 1
			if size > httpreply.SmallBody && !b.resize(size+coding.memory) {
				return Busy()
			}
			b.data = append(make([]byte, 0, size), b.data...)
		}
		var n int
		n, err = source.Read(b.data[len(b.data):cap(b.data)])
		b.data = b.data[:len(b.data)+n]
		if int64(len(b.data)) > expected {
			expected = limit // a handler in front may have replaced the body
		}
		if int64(len(b.data)) > limit {
			return tooLarge(limit)
		}
	}
	b.resize(b.taken - coding.memory)
	if _, capped := errors.AsType[*http.MaxBytesError](err); capped || sent.N == 0 {
		return tooLarge(limit)
	}
	if !errors.Is(err, io.EOF) {
		return invalid(errors.New("the request body ended early, or is not in its Content-Encoding"))
	}
	b.unread = nil
	return nil
}

func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p, b.data)
	b.data, b.opened = b.data[n:], true
	if len(b.data) == 0 {
		b.release() // a reply can take minutes, and needs none of this
	}
	return n, nil
}

func (b *body) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release()
	return nil
}

func (b *body) release() {
	b.data = nil
	b.resize(0)
}

func (b *body) wasRead() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.opened
}

func tooLarge(limit int64) *httpreply.Refusal {
	return &httpreply.Refusal{
		Status: http.StatusRequestEntityTooLarge, Code: "BODY_TOO_LARGE",
		Message: fmt.Sprintf("The request body is over the limit of %d bytes. Send less at a time.", limit),
	}
}

// Busy is the answer to a request for whose body there is no room.
func Busy() *httpreply.Refusal {
	return &httpreply.Refusal{
		Status: http.StatusServiceUnavailable, Code: codeBusy,
		Message: "Too many large requests are being read at once. Retry in 1 second.",
	}
}

func invalid(err error) *httpreply.Refusal {
	return &httpreply.Refusal{Status: http.StatusBadRequest, Code: "INVALID_BODY", Message: fmt.Sprintf("Invalid request: %v.", err)}
}

package httpreply

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	"github.com/sluice/sluice/internal/engine"
)

const (
	// MaxReadAhead is how much of a queued request's body is read while it waits.
	MaxReadAhead = 1 << 20
	// allReadAhead bounds that for all the requests of one Room together.
	allReadAhead = 32 << 20
)

// Hold keeps r until its booked turn, and returns the request to pass on. If
// the client leaves first, Hold cancels the reservation and returns an error.
func Hold(r *http.Request, reservation *engine.Reservation, room *Room) (*http.Request, error) {
	if reservation.Delay == 0 {
		return r, nil
	}
	// Over HTTP/1 the server watches the connection only once the body is read.
	if r.ProtoMajor == 1 && r.Body != nil && r.Body != http.NoBody {
		body := &readAhead{ReadCloser: r.Body, room: room, done: make(chan struct{})}
		go body.fill()
		defer body.stop()
		r = r.WithContext(r.Context())
		r.Body = body
	}
	return r, reservation.Hold(r.Context())
}

// readAhead is a body that is buffered until stop, and read directly after.
type readAhead struct {
	io.ReadCloser
	room *Room
	done chan struct{} // closed when fill has left the body to Read

	mu      sync.Mutex
	buffer  bytes.Buffer
	taken   int64 // its share of room
	err     error
	stopped bool
}

func (b *readAhead) fill() {
	defer close(b.done)
	chunk := make([]byte, 4096)
	for more := true; more; {
		n, err := b.ReadCloser.Read(chunk)
		b.mu.Lock()
		b.buffer.Write(chunk[:n])
		b.err = err
		more = err == nil && !b.stopped && b.makeRoom(int64(len(chunk)))
		b.mu.Unlock()
	}
}

// makeRoom reports whether n more bytes may be read.
func (b *readAhead) makeRoom(n int64) bool {
	held := int64(b.buffer.Len())
	if held+n <= SmallBody {
		return true
	}
	if held > MaxReadAhead || !b.room.Take(held+n-b.taken, allReadAhead) {
		return false
	}
	b.taken = held + n
	return true
}

func (b *readAhead) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true
	b.room.Take(-b.taken, allReadAhead)
}

func (b *readAhead) Read(p []byte) (int, error) {
	if n := b.buffered(p); n > 0 {
		return n, nil
	}
	<-b.done
	if n := b.buffered(p); n > 0 {
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}

func (b *readAhead) buffered(p []byte) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return copy(p, b.buffer.Next(len(p)))
}

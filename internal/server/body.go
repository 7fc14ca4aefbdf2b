package server

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// A timedBody fails when its client stops sending. It sets no limit on the whole.
type timedBody struct {
	io.ReadCloser
	control http.ResponseController
	stall   time.Duration
	http1   bool

	mu    sync.Mutex
	ended bool // the deadline is no longer this body's to set
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.setDeadline(time.Now().Add(b.stall))
	n, err := b.ReadCloser.Read(p)
	if err == nil || !b.http1 {
		b.rest()
	}
	if err != nil {
		b.release() // HTTP/1 has lifted the deadline itself, to watch for the client leaving
	}
	return n, err
}

// rest sets the deadline for the time between reads. An HTTP/1 deadline bites
// only during a read, and so bounds the server's own reading of a refused
// body. In HTTP/2 it would end a body that is merely queued.
func (b *timedBody) rest() {
	if b.http1 {
		b.setDeadline(time.Now().Add(b.stall))
	} else {
		b.setDeadline(time.Time{})
	}
}

func (b *timedBody) setDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended {
		_ = b.control.SetReadDeadline(t) // fails only on a closed connection, as the read will
	}
}

func (b *timedBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
}

package inbound

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/httpreply"
)

// A timedBody fails when its client stops sending, or when the drain runs out.
// It sets no limit on the whole.
//
// It also ends its request's context, with the reason as the cause. net/http
// ends the original for a stalled body just as for a client that left, and
// whoever is waiting on it could not choose the right reply.
type timedBody struct {
	source   io.ReadCloser
	control  http.ResponseController
	stall    time.Duration
	http1    bool
	isStream bool // HTTP/2, and of unknown length

	original     context.Context
	cancel       context.CancelCauseFunc
	stopWatching func() bool

	mu       sync.Mutex
	mayRest  bool
	complete bool // read to its end
	failed   bool // reading or closing it failed
	closed   bool
	released bool // the deadline is no longer this body's to set
}

// timeBody returns a copy of r with a timedBody, which must be released before the handler returns.
func timeBody(w http.ResponseWriter, r *http.Request, stall time.Duration) (*http.Request, *timedBody) {
	b := &timedBody{
		source:   r.Body,
		control:  *http.NewResponseController(w),
		stall:    stall,
		http1:    r.ProtoMajor == 1,
		isStream: r.ProtoMajor != 1 && r.ContentLength < 0,
		original: r.Context(),
	}
	// An HTTP/1 deadline bites only during a read, so it can stand between reads,
	// where it bounds the server's own reading of a refused body. An HTTP/2
	// deadline would end a body that is merely queued.
	if b.http1 {
		b.setDeadlineLocked(time.Now().Add(stall)) // nobody else has b yet
	}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(b.original))
	b.cancel = cancel
	b.stopWatching = context.AfterFunc(b.original, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.interruptLocked()
	})

	r = r.WithContext(ctx) // the server goes on using the original
	r.Body = b
	return r, b
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.beforeRead()
	n, err := b.source.Read(p)
	b.afterRead(err)
	if err != nil && !errors.Is(err, io.EOF) && b.isCutOff() {
		err = httpreply.ErrCutOff
	}
	return n, err
}

func (b *timedBody) beforeRead() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.mayRest {
		b.setDeadlineLocked(time.Now().Add(b.stall))
	}
}

func (b *timedBody) afterRead(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.http1 && err == nil:
		b.setDeadlineLocked(time.Now().Add(b.stall))
	case !b.http1 && !b.mayRest:
		b.setDeadlineLocked(time.Time{})
	}
	switch {
	case errors.Is(err, io.EOF):
		b.complete = true
		b.released = true // HTTP/1 has lifted the deadline itself, to watch for the client leaving
	case err != nil && !b.closed:
		b.failed = true
		b.interruptLocked()
	}
}

// interruptLocked ends the request's context, and any read that is waiting.
func (b *timedBody) interruptLocked() {
	cause := context.Cause(b.original)
	if !b.complete && !b.isCutOff() {
		cause = httpreply.ErrBodyIncomplete
	}
	b.cancel(cause)
	b.setDeadlineLocked(time.Now().Add(-time.Second))
	b.released = true
}

func (b *timedBody) isCutOff() bool { return errors.Is(context.Cause(b.original), httpreply.ErrCutOff) }

func (b *timedBody) setDeadlineLocked(t time.Time) {
	if !b.released {
		_ = b.control.SetReadDeadline(t) // fails only on a closed connection, as the read will
	}
}

// Close over HTTP/1 reads what is left of a small body, and so can stall too.
func (b *timedBody) Close() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()

	err := b.source.Close()
	if err != nil {
		b.mu.Lock()
		b.failed = true
		b.mu.Unlock()
	}
	return err
}

func (b *timedBody) allowRest() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isStream {
		b.mayRest = true
		b.setDeadlineLocked(time.Time{}) // in case a read is under way
	}
}

// release gives up the deadline, and reports how the body ended.
func (b *timedBody) release() (complete, failed bool) {
	b.stopWatching()
	b.cancel(context.Canceled)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.released = true
	return b.complete, b.failed
}

package outbound

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/outbound/feedback"
)

// linger is how long a reply is read on after its last reader left. SDKs close
// a stream at its last event, just before its end.
const linger = 100 * time.Millisecond

// A flight is one call whose reply several callers read as it arrives. It
// belongs to all of them: it is cancelled only when the last has left.
type flight struct {
	ctx    context.Context
	cancel context.CancelFunc
	// window is the most bytes held. A longer reply takes no new readers, is
	// not stored, and advances at the pace of its slowest reader.
	window int

	mu        sync.Mutex
	changed   sync.Cond
	resp      *http.Response // without its body; nil until it comes
	shareable bool           // set with resp
	data      []byte
	dropped   int   // bytes that came before data
	err       error // why there is no more; io.EOF at best
	readers   map[*follower]struct{}
}

// A follower is one caller's body of a flight.
type follower struct {
	flight *flight
	ctx    context.Context
	stop   func() bool
	offset int
}

func newFlight(ctx context.Context, window int) *flight {
	f := &flight{window: window, data: []byte{}, readers: map[*follower]struct{}{}}
	f.changed.L = &f.mu
	until := deadline(ctx, time.Now().Add(feedback.Horizon))
	f.ctx, f.cancel = context.WithCancel(context.WithValue(context.WithoutCancel(ctx), deadlineKey{}, until))
	return f
}

// follow adds a reader, or returns nil if it is too late for that.
func (f *flight) follow(ctx context.Context) *follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dropped > 0 || f.ctx.Err() != nil {
		return nil
	}
	r := &follower{flight: f, ctx: ctx}
	f.readers[r] = struct{}{}
	r.stop = context.AfterFunc(ctx, r.leave)
	return r
}

func (f *flight) begin(resp *http.Response, shareable bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resp, f.shareable = resp, shareable
	f.changed.Broadcast()
}

func (f *flight) end(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
	f.changed.Broadcast()
}

// pump hands body to the readers until it fails or ends, and returns all of
// it if it fitted the window.
func (f *flight) pump(body io.Reader) ([]byte, error) {
	buf := make([]byte, 16<<10)
	for {
		n, err := body.Read(buf)
		f.mu.Lock()
		f.data = append(f.data, buf[:n]...)
		f.changed.Broadcast()
		for len(f.data) > f.window {
			read := f.dropped + len(f.data)
			for r := range f.readers {
				read = min(read, r.offset)
			}
			if read == f.dropped {
				f.changed.Wait()
			} else {
				f.data, f.dropped = f.data[read-f.dropped:], read
			}
		}
		whole := f.data
		if f.dropped > 0 {
			whole = nil
		}
		f.mu.Unlock()
		if err != nil {
			return whole, err
		}
	}
}

// head waits for the status and headers.
func (r *follower) head() (*http.Response, error) {
	f := r.flight
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.resp == nil && f.err == nil && r.ctx.Err() == nil {
		f.changed.Wait()
	}
	switch {
	case r.ctx.Err() != nil:
		return nil, context.Cause(r.ctx)
	case f.resp == nil:
		return nil, f.err
	}
	return f.resp, nil
}

func (r *follower) Read(p []byte) (int, error) {
	f := r.flight
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		_, present := f.readers[r]
		switch unread := f.dropped + len(f.data) - r.offset; {
		case r.ctx.Err() != nil:
			return 0, context.Cause(r.ctx)
		case !present:
			return 0, http.ErrBodyReadAfterClose
		case unread > 0:
			n := copy(p, f.data[len(f.data)-unread:])
			if r.offset += n; len(f.data) > f.window {
				f.changed.Broadcast()
			}
			return n, nil
		case f.err != nil:
			return 0, f.err
		}
		f.changed.Wait()
	}
}

func (r *follower) Close() error {
	r.stop()
	r.leave()
	return nil
}

func (r *follower) leave() {
	f := r.flight
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.readers, r)
	f.changed.Broadcast()
	switch {
	case len(f.readers) > 0 || f.err != nil:
	case f.resp == nil:
		f.cancel()
	default:
		time.AfterFunc(linger, f.abandon)
	}
}

func (f *flight) abandon() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.readers) == 0 {
		f.cancel()
	}
}

package outbound

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

// linger is how long a reply is read on after its last reader left. SDKs close
// a stream at its last event, just before its end.
const linger = 100 * time.Millisecond

// A flight is one call whose reply several callers read as it arrives. It
// belongs to all of them: it is cancelled only when the last has left.
type flight struct {
	ctx    context.Context
	cancel context.CancelFunc
	// maxHeld is the most bytes held. A longer reply takes no new readers, is
	// not stored, and advances at the pace of its slowest reader.
	maxHeld int

	mu        sync.Mutex
	changed   sync.Cond
	head      Reply // without its body; its Response is nil until it comes
	shareable bool  // set with head
	data      []byte
	dropped   int   // bytes that came before data
	err       error // why there is no more; io.EOF at best
	readers   map[*flightReader]struct{}
}

// newFlight returns a flight that has the values of ctx, but does not end with it.
func newFlight(ctx context.Context, maxHeld int) *flight {
	f := &flight{maxHeld: maxHeld, data: []byte{}, readers: map[*flightReader]struct{}{}}
	f.changed.L = &f.mu
	f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return f
}

// join adds a reader, or returns nil if it is too late for that.
func (f *flight) join(ctx context.Context) *flightReader {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dropped > 0 || f.ctx.Err() != nil {
		return nil
	}
	r := &flightReader{flight: f, ctx: ctx}
	f.readers[r] = struct{}{}
	r.stopWatchingContext = context.AfterFunc(ctx, r.leave)
	return r
}

func (f *flight) setHead(head Reply, shareable bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.head = head
	f.shareable = shareable
	f.changed.Broadcast()
}

// end tells the readers that no more will come. It takes the facts because a
// call that failed has had no head.
func (f *flight) end(facts Facts, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.head.Facts = facts
	f.err = err
	f.changed.Broadcast()
}

// copyBody hands body to the readers until it fails or ends. It returns all of
// the body if that fitted in maxHeld, and otherwise nil.
func (f *flight) copyBody(body io.Reader) ([]byte, error) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := body.Read(buffer)
		whole := f.publish(buffer[:n])
		if err != nil {
			return whole, err
		}
	}
}

// publish adds chunk, and waits for the readers while too much is held. It
// returns the body so far, or nil if its start has been dropped.
func (f *flight) publish(chunk []byte) []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.data = append(f.data, chunk...)
	f.changed.Broadcast()
	for len(f.data) > f.maxHeld {
		readByAll := f.dropped + len(f.data)
		for r := range f.readers {
			readByAll = min(readByAll, r.offset)
		}
		if readByAll == f.dropped {
			f.changed.Wait()
			continue
		}
		f.data = f.data[readByAll-f.dropped:]
		f.dropped = readByAll
	}
	if f.dropped > 0 {
		return nil
	}
	return f.data
}

func (f *flight) cancelIfUnread() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.readers) == 0 {
		f.cancel()
	}
}

// A flightReader is one caller's body of a flight.
type flightReader struct {
	flight              *flight
	ctx                 context.Context
	stopWatchingContext func() bool
	offset              int // guarded by the flight's mutex
}

// waitForHead waits for the status and headers.
func (r *flightReader) waitForHead() (Reply, error) {
	f := r.flight
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		switch {
		case r.ctx.Err() != nil:
			return Reply{}, context.Cause(r.ctx)
		case f.head.Response != nil:
			return f.head, nil
		case f.err != nil:
			return f.head, f.err
		}
		f.changed.Wait()
	}
}

func (r *flightReader) Read(p []byte) (int, error) {
	f := r.flight
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		_, joined := f.readers[r]
		start := r.offset - f.dropped
		switch {
		case r.ctx.Err() != nil:
			return 0, context.Cause(r.ctx)
		case !joined:
			return 0, http.ErrBodyReadAfterClose
		case start < len(f.data):
			n := copy(p, f.data[start:])
			r.offset += n
			if len(f.data) > f.maxHeld {
				f.changed.Broadcast() // publish is waiting for the readers
			}
			return n, nil
		case f.err != nil:
			return 0, f.err
		}
		f.changed.Wait()
	}
}

func (r *flightReader) Close() error {
	r.stopWatchingContext()
	r.leave()
	return nil
}

func (r *flightReader) leave() {
	f := r.flight
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.readers, r)
	f.changed.Broadcast()
	if len(f.readers) > 0 || f.err != nil {
		return
	}
	if f.head.Response == nil {
		f.cancel()
		return
	}
	time.AfterFunc(linger, f.cancelIfUnread)
}

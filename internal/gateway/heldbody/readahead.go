package heldbody

import "sync/atomic"

const (
	// MaxReadAhead is how much of a queued request's body is read while it waits.
	MaxReadAhead = 1 << 20
	// readAheadCeiling is how full the budget may get through reading ahead,
	// which must leave room for the bodies that have to be held.
	readAheadCeiling = 32 << 20
)

// A readAhead is the goroutine that reads a body while its request waits.
type readAhead struct {
	stopped atomic.Bool
	done    chan struct{}
}

// ReadAhead reads the body in the background until stop is called. An HTTP/1
// server notices that a client has left only once the body has been read.
//
// A read that is blocked outlasts stop. It ends with the next bytes, or with
// the connection.
func (b *Body) ReadAhead() (stop func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ahead := b.ahead
	if ahead == nil {
		ahead = &readAhead{done: make(chan struct{})}
		b.ahead = ahead
		go b.readUntilStopped(ahead)
	}
	ahead.stopped.Store(false)
	return func() { ahead.stopped.Store(true) }
}

func (b *Body) readUntilStopped(ahead *readAhead) {
	defer close(ahead.done)
	for !ahead.stopped.Load() {
		if b.readMore(MaxReadAhead, readAheadCeiling) != nil {
			break
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ahead = nil
}

// awaitReadAhead returns once no goroutine is reading the body.
func (b *Body) awaitReadAhead() {
	b.mu.Lock()
	ahead := b.ahead
	b.mu.Unlock()
	if ahead != nil {
		<-ahead.done
	}
}

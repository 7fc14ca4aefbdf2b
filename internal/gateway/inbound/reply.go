package inbound

import (
	"net/http"
	"sync"
	"time"
)

// A timedReply is an HTTP/2 reply that fails when its client stops reading.
// Conn.Write cannot see that: flow control holds the bytes back before they
// reach the connection.
type timedReply struct {
	http.ResponseWriter
	stall    time.Duration
	body     *timedBody  // of its request; may be nil
	timer    *time.Timer // runs during each write; nil before the first
	buffered bool        // bytes were written since the last flush

	mu       sync.Mutex
	released bool // the handler has returned, and the ResponseWriter must not be used
}

func (w *timedReply) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return w.ResponseWriter.Write(p)
	}
	w.buffered = true
	return writeInSteps(p, func(step []byte) (int, error) {
		w.startTimer()
		defer w.timer.Stop()
		return w.ResponseWriter.Write(step)
	})
}

// Flush implements http.Flusher.
func (w *timedReply) Flush() { _ = w.FlushError() }

// FlushError is what http.ResponseController calls.
func (w *timedReply) FlushError() error {
	w.buffered = false
	w.startTimer()
	defer w.timer.Stop()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Unwrap is what http.ResponseController calls.
func (w *timedReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *timedReply) startTimer() {
	if w.timer == nil {
		w.timer = time.AfterFunc(w.stall, w.resetStream)
	} else {
		w.timer.Reset(w.stall)
	}
}

func (w *timedReply) resetStream() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.released {
		// A deadline in the past resets the stream at once, and cannot fail.
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(-time.Second))
	}
}

func (w *timedReply) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.released = true
}

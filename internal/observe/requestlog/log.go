// Package requestlog writes a line of JSON for each request.
package requestlog

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/observe"
)

const (
	// maxWaiting is how many bytes may wait for the reader, besides those being written.
	maxWaiting = 4 << 20
	// maxWrite is the most that a pipe on Linux takes in one piece. A longer
	// write could get another writer's text in the middle of a line.
	maxWrite = 4096
	// gathering is how long lines collect before they are written together.
	gathering = 10 * time.Millisecond
	// closeWait is how long Close waits for the reader.
	closeWait = 2 * time.Second
)

// A Log would sooner lose lines than slow a request: what its reader does not
// take in time is dropped, and counted. It has a goroutine only while lines wait.
type Log struct {
	out      io.Writer
	warnings *slog.Logger
	dropped  atomic.Int64

	mu      sync.Mutex
	waiting []byte
	written chan struct{} // closed when the goroutine ends; nil if there is none

	// Only the goroutine uses these.
	spare    []byte
	reported int64 // of dropped
}

// New returns a Log that writes to out, and tells warnings of lines that it drops.
func New(out io.Writer, warnings *slog.Logger) *Log {
	return &Log{out: out, warnings: warnings}
}

// All returns a sink that logs every request.
func (l *Log) All() observe.Sink { return sink{log: l} }

// Refused returns a sink that logs the requests that Sluice answered in place of the API.
func (l *Log) Refused() observe.Sink { return sink{log: l, onlyRefused: true} }

type sink struct {
	log         *Log
	onlyRefused bool
}

func (sink) Decided(*observe.Record) {}

func (s sink) Finished(r *observe.Record) {
	if s.onlyRefused && r.Code == "" {
		return
	}
	s.log.add(encode(r))
}

// Dropped is how many lines have been lost.
func (l *Log) Dropped() int64 { return l.dropped.Load() }

func (l *Log) add(line []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting)+len(line) >= maxWaiting {
		l.dropped.Add(1)
		return
	}
	l.waiting = append(l.waiting, line...)
	l.waiting = append(l.waiting, '\n')
	if l.written == nil {
		l.written = make(chan struct{})
		go l.writeUntilEmpty()
	}
}

func (l *Log) writeUntilEmpty() {
	for {
		time.Sleep(gathering)
		lines := l.takeWaiting()
		if len(lines) == 0 {
			return
		}
		l.reportDrops(l.write(lines))
		l.spare = lines
	}
}

// takeWaiting returns the lines that wait. If there are none, the goroutine must end.
func (l *Log) takeWaiting() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := l.waiting
	if len(lines) == 0 {
		close(l.written)
		l.written = nil
		return nil
	}
	l.waiting = l.spare[:0]
	return lines
}

// write drops the rest of lines at the first error.
func (l *Log) write(lines []byte) error {
	for len(lines) > 0 {
		n, err := l.out.Write(firstPiece(lines))
		lines = lines[n:]
		if err != nil {
			l.dropped.Add(int64(bytes.Count(lines, []byte{'\n'})))
			return err
		}
	}
	return nil
}

// firstPiece returns as many whole lines as fit in maxWrite, and at least one.
func firstPiece(lines []byte) []byte {
	end := bytes.LastIndexByte(lines[:min(len(lines), maxWrite)], '\n')
	if end < 0 {
		end = bytes.IndexByte(lines, '\n')
	}
	return lines[:end+1]
}

func (l *Log) reportDrops(err error) {
	dropped := l.dropped.Load() - l.reported
	l.reported += dropped
	switch {
	case err != nil:
		l.warnings.Warn("the request log cannot be written, so lines were dropped", "lines", dropped, "error", err)
	case dropped > 0:
		l.warnings.Warn("the request log is read too slowly, so lines were dropped", "lines", dropped)
	}
}

// Close gives the reader a little time to take what waits. It must follow the
// last request. A write that the reader still blocks then is abandoned.
func (l *Log) Close() {
	l.mu.Lock()
	written := l.written
	l.mu.Unlock()
	if written == nil {
		return
	}
	select {
	case <-written:
	case <-time.After(closeWait):
		l.warnings.Warn("the request log is not being read, so its last lines are lost")
	}
}

package engine

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// logEvery is the least time between two lines of one kind.
const logEvery = 10 * time.Second

// BacklogProgress is what has become of a backlog's updates since the last
// report. It has the fields of sluice.BacklogEvent.
type BacklogProgress struct {
	Sent, Doubtful, Dropped int
	Waiting                 int
}

// A monitor logs and reports what a backend does without its shared store.
type monitor struct {
	options SharedOptions

	degradedLog, doubtfulLog, droppedLog summary

	// uncounted says that a limiter with AutoInstances had to decide with no count.
	uncounted       atomic.Bool
	uncountedLogged sync.Once

	// waiting is as last reported. Only the backlog's sender uses it.
	waiting int
}

func newMonitor(o SharedOptions) *monitor {
	return &monitor{
		options:     o,
		degradedLog: summary{log: o.Log, message: "decisions were made without Redis, by their failure mode"},
		doubtfulLog: summary{log: o.Log, message: "Redis never answered some charges or settlements; they may have run, so they are not sent again"},
		droppedLog:  summary{log: o.Log, message: "some charges or settlements will never reach Redis: their limit had no room left, the backlog was full, or the store was closed"},
	}
}

// degraded notes a decision that the shared store failed with cause.
func (m *monitor) degraded(cause error) {
	if m.options.Degraded != nil {
		m.options.Degraded(cause)
	}
	m.degradedLog.add(1, cause)
	if m.uncounted.Load() {
		m.uncountedLogged.Do(func() {
			m.options.Log.Warn("the instances have not been counted yet, so this one allows the whole of each limit until Redis answers")
		})
	}
}

func (m *monitor) backlogChanged(p BacklogProgress) {
	if p == (BacklogProgress{Waiting: m.waiting}) {
		return
	}
	m.waiting = p.Waiting
	if m.options.Backlog != nil {
		m.options.Backlog(p)
	}
	m.doubtfulLog.add(p.Doubtful, nil)
	m.droppedLog.add(p.Dropped, nil)
}

func (m *monitor) close() {
	m.degradedLog.close()
	m.doubtfulLog.close()
	m.droppedLog.close()
}

// A summary logs the first of a run of events at once, and then a count of the
// others every logEvery.
type summary struct {
	log     *slog.Logger
	message string

	mu     sync.Mutex
	count  int
	cause  error       // of the latest event, or nil
	timer  *time.Timer // nil between runs
	closed bool
}

func (s *summary) add(n int, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n == 0 || s.closed {
		return
	}
	s.count += n
	s.cause = cause
	if s.timer == nil {
		s.writeLocked()
		s.timer = time.AfterFunc(logEvery, s.tick)
	}
}

func (s *summary) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == 0 {
		s.timer = nil
		return
	}
	s.writeLocked()
	s.timer.Reset(logEvery)
}

func (s *summary) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.count > 0 {
		s.writeLocked()
	}
}

func (s *summary) writeLocked() {
	attributes := []any{"count", s.count}
	if s.cause != nil {
		attributes = append(attributes, "error", s.cause)
	}
	s.log.Warn(s.message, attributes...)
	s.count = 0
}

package redisstore

import (
	"sync/atomic"
	"time"
)

// deadlines lets the calls that begin close together share one timer, since a
// timer for each call is a large part of its cost. A call gets its whole timeout,
// and at most one grain more.
type deadlines struct {
	timeout time.Duration
	grain   time.Duration
	latest  atomic.Pointer[deadline]
}

// A deadline serves the calls that began within half a grain of around.
type deadline struct {
	around time.Time
	passed chan struct{}
}

// after returns a channel that is closed once a call that began at the given time
// has timed out.
func (d *deadlines) after(began time.Time) <-chan struct{} {
	if latest := d.latest.Load(); latest != nil {
		if age := began.Sub(latest.around); age.Abs() <= d.grain/2 {
			return latest.passed
		}
	}
	next := &deadline{around: began, passed: make(chan struct{})}
	time.AfterFunc(time.Until(began)+d.timeout+d.grain/2, func() { close(next.passed) })
	d.latest.Store(next)
	return next.passed
}

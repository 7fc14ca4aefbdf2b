package memory

import (
	"sync/atomic"
	"time"
)

// clock gives Unix time for the price of one monotonic reading, which is about
// half that of time.Now. It looks at the wall clock once a second.
type clock struct {
	given   func() time.Time
	base    time.Time
	offset  atomic.Int64 // the Unix nanoseconds of base, by today's wall clock
	recheck atomic.Int64
}

func (c *clock) start(given func() time.Time) {
	c.given, c.base = given, time.Now()
	c.offset.Store(c.base.UnixNano())
}

// now is in Unix microseconds.
func (c *clock) now() int64 {
	if c.given != nil {
		return max(c.given().UnixMicro(), 0)
	}
	elapsed := int64(time.Since(c.base))
	if elapsed >= c.recheck.Load() {
		c.follow(elapsed)
	}
	return int64(uint64(c.offset.Load()+elapsed) / 1000)
}

func (c *clock) follow(elapsed int64) {
	c.recheck.Store(elapsed + int64(time.Second))
	before := time.Since(c.base)
	wall := time.Now()
	after := time.Since(c.base)
	// The two clocks cannot be read at one instant, so only an offset outside
	// what these readings allow is a step of the wall clock.
	const slack = time.Millisecond
	implied := time.Duration(wall.UnixNano() - c.offset.Load())
	if implied < before-slack || implied > after+slack {
		c.offset.Store(wall.UnixNano() - int64(after))
	}
}

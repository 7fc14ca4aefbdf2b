package memory

import (
	"sync/atomic"
	"time"
)

// clock sees a step of the wall clock up to a second late. In return it gives
// Unix time for one monotonic reading, at about half the price of time.Now.
type clock struct {
	custom    func() time.Time // replaces the system clock, if set
	base      time.Time
	baseUnix  atomic.Int64 // the Unix nanoseconds of base, by today's wall clock
	nextCheck atomic.Int64 // nanoseconds after base
}

func (c *clock) start(custom func() time.Time) {
	c.custom = custom
	c.base = time.Now()
	c.baseUnix.Store(c.base.UnixNano())
}

// now is in Unix microseconds.
func (c *clock) now() int64 {
	if c.custom != nil {
		return max(c.custom().UnixMicro(), 0)
	}
	elapsed := int64(time.Since(c.base))
	if elapsed >= c.nextCheck.Load() {
		c.nextCheck.Store(elapsed + int64(time.Second))
		c.followWallClock()
	}
	return int64(uint64(c.baseUnix.Load()+elapsed) / 1000)
}

// followWallClock corrects baseUnix if the wall clock has been set.
func (c *clock) followWallClock() {
	before := time.Since(c.base)
	wall := time.Now().UnixNano()
	after := time.Since(c.base)
	// The two clocks cannot be read at one instant, so only a difference outside
	// what these readings allow is a step of the wall clock.
	const slack = time.Millisecond
	wallElapsed := time.Duration(wall - c.baseUnix.Load())
	if wallElapsed < before-slack || wallElapsed > after+slack {
		c.baseUnix.Store(wall - int64(after))
	}
}

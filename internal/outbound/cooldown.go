package outbound

import (
	"time"

	"github.com/sluice/sluice/internal/outbound/feedback"
)

const (
	// A cool-down doubles with each failure in a row, up to a minute.
	firstCoolDown  = 5 * time.Second
	creditCoolDown = 5 * time.Minute
)

// A coolDown is the time after a failure in which calls that have another
// target go there. Unlike a pause, it does not stop calls that have none.
type coolDown struct {
	began    time.Time
	until    time.Time
	failures int // in a row
}

// record starts, extends or ends the cool-down by the verdict on a call that
// was sent at sent. It reports whether a new one started.
func (c *coolDown) record(verdict feedback.Verdict, sent, now time.Time) (started bool) {
	cooling := c.until.After(now)
	if cooling && !sent.After(c.began) {
		return false // the call was already under way when the trouble began
	}
	var length time.Duration
	switch verdict.Kind {
	case feedback.OutOfCredit:
		length = creditCoolDown
	case feedback.Overloaded, feedback.Failed:
		length = doubled(firstCoolDown, c.failures, time.Minute)
	default:
		c.failures = 0
		c.until = time.Time{}
		return false
	}
	if !cooling {
		c.failures++
	}
	asked := min(verdict.Wait, longestHold)
	c.began = now
	c.until = now.Add(max(length, asked))
	return !cooling
}

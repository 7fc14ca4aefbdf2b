package outbound

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/outbound/feedback"
)

const (
	// After a pause the rate starts here, in requests a second, and doubles
	// every doubling until the ramp ends.
	firstRate = 4
	doubling  = 250 * time.Millisecond
	rampTime  = 4 * time.Second
	// A plateau rises by a fifth in plateauTime, then ever faster.
	plateauTime = 15 * time.Second
	// brakeMemory is how long a refusal counts for.
	brakeMemory = 2 * time.Minute
)

// A brake pauses a lane after a refusal and lets it resume gradually. If the
// refusals recur and no header explains them, the rate that got through in
// between is the best guess at the limit, and the lane stays near it.
type brake struct {
	pulled, until time.Time // the latest pause
	strikes       int       // pauses in a row with nothing accepted between

	// accepted counts the calls since the last resume, less those refused.
	accepted float64
	// stretch is how long the lane ran before the pause, if that is to set a plateau.
	stretch time.Duration
	paused  bool

	start, plateau float64 // requests a second; a plateau of 0 is none
}

// refuse records the refusal of a call sent at sent, and reports whether the
// pause grew. explained says that a learned limit accounts for the refusal.
func (b *brake) refuse(sent, now time.Time, wait time.Duration, explained bool) bool {
	if sent.After(b.pulled) { // else it was in flight when the brake was pulled
		recent := now.Sub(b.until) < brakeMemory
		if b.strikes++; !recent || b.accepted > 1 {
			b.strikes = 0
		}
		if b.stretch = 0; recent && !explained {
			b.stretch = max(now.Sub(b.until), time.Second)
		}
		b.pulled, b.paused = now, true
	} else if !b.paused && wait == 0 {
		return false
	}
	if b.paused {
		b.accepted--
	}
	if wait == 0 || wait > feedback.Horizon {
		wait = doubled(time.Second, b.strikes, time.Minute)
	}
	until := now.Add(min(wait, longestHold))
	if !until.After(b.until) {
		return false
	}
	b.until = until
	return true
}

// depart records a call sent at now, and returns the gap to keep after it.
func (b *brake) depart(now time.Time) time.Duration {
	if b.paused {
		// By now the refusals that were in flight have been counted.
		if b.plateau = 0; b.stretch > 0 && b.accepted >= 1 {
			b.plateau = max(0.95*b.accepted/b.stretch.Seconds(), 0.5)
		}
		b.start, b.accepted, b.paused = max(firstRate, b.plateau/2), 0, false
	}
	b.accepted++
	since := now.Sub(b.until)
	rate := math.Inf(1)
	if since < rampTime {
		rate = b.start * math.Exp2(float64(since)/float64(doubling))
	}
	if b.plateau > 0 && since < brakeMemory {
		rate = min(rate, b.plateau*(1+math.Pow(float64(since)/float64(plateauTime), 3)/5))
	}
	return time.Duration(float64(time.Second) / rate)
}

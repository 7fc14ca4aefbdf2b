package outbound

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/outbound/feedback"
)

const (
	// transit bounds how long a request takes to be counted by the server.
	transit = time.Second
	// probeTime is how long one request goes alone after a reset that may have
	// brought back only part of the limit.
	probeTime = 250 * time.Millisecond
	// longestHold bounds the harm of a wrong header: then the server is asked again.
	longestHold = time.Hour
	// longestDebt bounds how long a bucket stays below empty for calls whose
	// replies never said what became of them.
	longestDebt = time.Minute
)

// A budget is one of the server's limits, as learned from its replies.
type budget struct {
	// anchor is the latest state that the server is known to have reported,
	// and heard is when that report came.
	anchor allowance
	heard  time.Time
	// live is the anchor brought up to date, less what the server has yet to count.
	live allowance
	// trust is positive while the readings have been those of a token bucket.
	// A window's can look so by chance, so one that does not weighs more.
	trust int
}

// An allowance is what is left of a limit at one instant.
type allowance struct {
	left, limit float64 // limit is +Inf if unknown
	at          time.Time
	// A bucket refills its limit steadily over period. A window, whose period
	// is 0, refills at reset, and is taken to last span from then on.
	period time.Duration
	reset  time.Time
	span   time.Duration
	full   bool // the next reset brings back the whole limit
}

// learn takes a reading from the reply to a request sent at sent. unseen is
// the cost in flight, which the server may not have counted.
func (b *budget) learn(r feedback.Reading, sent, now time.Time, unseen float64) {
	if r.Period > 0 {
		b.trust = min(b.trust+1, 8)
	} else {
		b.trust = max(b.trust-4, -8)
	}
	a := allowance{left: r.Remaining, limit: r.Limit, at: now, full: r.Full}
	if a.limit == 0 {
		a.limit = math.Inf(1)
	}
	if r.Period > 0 && b.trust > 0 {
		// A slow reply reports the bucket as it was when the request arrived.
		a.period, a.at = r.Period, earliest(now, sent.Add(transit))
	} else {
		if r.Reset == 0 {
			r.Reset = time.Second
		}
		a.reset, a.span = now.Add(min(r.Reset, longestHold)), max(min(r.Reset, longestHold), time.Second)
		a.full = a.full && r.Reset <= longestHold
	}
	// Of two overlapping calls, the one that left less reached the server later.
	if !sent.Before(b.heard) || a.after(now).left <= b.anchor.after(now).left {
		b.anchor, b.heard = a, now
	}
	b.live = b.anchor
	if b.live.period > 0 {
		b.live.left -= unseen // before the refill is capped: those calls were spread over it
		b.live = b.live.after(now)
	} else {
		b.live = b.live.after(now)
		b.live.left -= unseen
	}
}

// after returns a as it will be at now, if nothing is spent.
func (a allowance) after(now time.Time) allowance {
	if a.period > 0 {
		a.left = max(a.left, -a.limit*float64(longestDebt)/float64(a.period))
		a.left = min(a.limit, a.left+a.limit*float64(now.Sub(a.at))/float64(a.period))
	} else if !now.Before(a.reset) {
		if !a.full {
			a.left, a.reset, a.full = max(a.left, 1), a.reset.Add(probeTime), true
		}
		if !now.Before(a.reset) {
			a.left, a.reset = a.limit, now.Add(a.span)
		}
	}
	a.at = now
	return a
}

// ready returns when there will be room for cost. A cost beyond the limit
// needs only a full budget: it is for the server to refuse.
func (b *budget) ready(cost float64, now time.Time) time.Time {
	b.live = b.live.after(now)
	short := min(cost, b.live.limit) - b.live.left
	switch {
	case short <= 1e-9 || cost == 0:
		return now
	case b.live.period > 0:
		return now.Add(time.Duration(math.Ceil(min(short/b.live.limit*float64(b.live.period), float64(longestHold)))))
	}
	return b.live.reset
}

// gap is the even spacing of a bucket of requests, if it refills within a minute.
func (b *budget) gap() time.Duration {
	if b.live.period > time.Minute {
		return 0
	}
	return time.Duration(float64(b.live.period) / b.live.limit)
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

package engine

import (
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store/memory"
)

// The shortcut decides the commonest call, an Allow of one limit in memory,
// without the entries and lock ordering that a stack of limits needs. It gives
// the same decision as Decision.decide.
//
// It takes under half the time: 140 ns for 310 in BenchmarkLoneLimit.

// canUseShortcut reports whether l needs nothing but one state in memory.
func (l *Limiter) canUseShortcut() bool {
	if l.backend.Shared() || l.shadow || l.sink != nil {
		return false
	}
	return len(l.limits) == 1 && memory.CanTakeOne(l.limits[0])
}

// HasShortcut reports whether Shortcut can decide a call of this cost.
func (l *Limiter) HasShortcut(cost int64) bool {
	return l != nil && l.lone != nil && cost >= 1 && cost <= l.lone.Capacity
}

// Shortcut is Allow for a cost that HasShortcut accepts. Next is worked out
// only if withNext is set.
func (l *Limiter) Shortcut(key string, cost int64, withNext bool) memory.Taken {
	return l.backend.local.TakeOne(l.lone, key, cost, withNext)
}

// ShortcutCapacity is the capacity of the limit that Shortcut decides.
func (l *Limiter) ShortcutCapacity() int64 { return l.lone.Capacity }

func (c *Charge) hasShortcut() bool {
	if !c.Limiter.HasShortcut(c.Cost.requests) {
		return false
	}
	return c.Limiter.lone.Unit == algorithm.Requests && c.Cost.valid()
}

// decideByShortcut fills in d, which has no items yet.
func (d *Decision) decideByShortcut(c *Charge) {
	taken := c.Limiter.Shortcut(c.Key, c.Cost.requests, true)
	if taken.RetryAfter > 0 {
		d.Outcome = Refused
		d.RetryAfter = micros(taken.RetryAfter)
	}
	d.Items = append(d.Items, Item{
		Limiter:    c.Limiter,
		Limit:      c.Limiter.lone,
		Key:        c.Key,
		Outcome:    d.Outcome,
		Cost:       c.Cost.requests,
		Remaining:  taken.Remaining,
		RetryAfter: d.RetryAfter,
		Next:       micros(taken.Next),
		Reset:      time.UnixMicro(taken.Reset),
	})
}

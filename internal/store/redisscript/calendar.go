package redisscript

import (
	"time"

	"github.com/sluice/sluice/internal/algorithm"
)

// windowsAround is how many windows the script may look back or ahead: as many as
// debt can last, and a margin for a clock that differs from Redis's.
const windowsAround = algorithm.MaxUse + 3

type calendarKey struct {
	calendar   algorithm.Calendar
	zone       string
	billingDay uint8
}

// windowEnds is the packed ends of the calendar windows around one of them.
type windowEnds struct {
	location   *time.Location
	begin, end int64 // of that window
	packed     []byte
}

// calendars keeps the latest ends for each calendar in use.
type calendars map[calendarKey]windowEnds

// around returns the packed ends of the windows before and after now.
func (c calendars) around(p *algorithm.Params, now int64) []byte {
	key := calendarKey{p.Calendar, p.Location.String(), p.BillingDay}
	w := c[key]
	if w.location == p.Location && w.begin <= now && now < w.end {
		return w.packed
	}
	w = windowEnds{location: p.Location, end: p.WindowEnd(now)}
	t := max(now-windowsAround*p.Period, 0)
	for range 2 * windowsAround {
		t = p.WindowEnd(t)
		if t <= now {
			w.begin = t
		}
		w.packed = appendUint(w.packed, t, timeSize)
	}
	c[key] = w
	return w.packed
}

package algorithm

import "time"

// Calendar says whether a fixed window follows the calendar.
type Calendar uint8

// The calendar periods. Without one, windows are aligned to the Unix epoch.
const (
	NoCalendar Calendar = iota
	Day
	Month
)

// MaxBillingDay is the last day on which a month can be made to begin.
const MaxBillingDay = 31

// WindowEnd is the end of the window that holds t, which is the start of the
// next one.
func (p *Params) WindowEnd(t int64) int64 {
	if p.Calendar != NoCalendar {
		return p.calendarEnd(time.UnixMicro(t).In(p.Location)).UnixMicro()
	}
	_, elapsed := p.byPeriod.div(t)
	return t - elapsed + p.Period
}

// calendarEnd is the end of the day or month that holds at.
func (p *Params) calendarEnd(at time.Time) time.Time {
	next := p.nextStart(at)
	end := time.Date(next.year, next.month, next.day, 0, 0, 0, 0, p.Location)
	inWindow := func(t time.Time) bool { return p.nextStart(t) == next }

	// Where clocks change at midnight, it comes twice or not at all, and
	// time.Date may choose an instant on either side.
	const step = 15 * time.Minute
	for inWindow(end) {
		end = end.Add(step)
	}
	for end.Add(-step).After(at) && !inWindow(end.Add(-step)) {
		end = end.Add(-step)
	}
	return end
}

type date struct {
	year  int
	month time.Month
	day   int
}

// nextStart is the first date after that of t on which a window begins.
func (p *Params) nextStart(t time.Time) date {
	year, month, day := t.Date()
	if p.Calendar == Day {
		return normalDate(year, month, day+1)
	}
	if start := p.startIn(year, month); day < start.day {
		return start
	}
	return p.startIn(year, month+1)
}

// startIn is the date on which a month's window begins: the billing day, or the
// last day of a month that is too short for it.
func (p *Params) startIn(year int, month time.Month) date {
	start := normalDate(year, month+1, 0)
	start.day = min(start.day, max(int(p.BillingDay), 1))
	return start
}

// normalDate carries a day or month that is out of range, as time.Date does.
func normalDate(year int, month time.Month, day int) date {
	year, month, day = time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Date()
	return date{year, month, day}
}

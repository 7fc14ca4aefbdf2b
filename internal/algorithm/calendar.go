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
	year, month, day := at.Date()
	end := time.Date(year, month, day+1, 0, 0, 0, 0, p.Location)
	if p.Calendar == Month {
		end = time.Date(year, month+1, 1, 0, 0, 0, 0, p.Location)
	}
	inWindow := func(t time.Time) bool {
		if p.Calendar == Month {
			return t.Month() == month
		}
		return t.Month() == month && t.Day() == day
	}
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

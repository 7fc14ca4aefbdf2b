package records

import "time"

// A calendar divides time into the hours, days and months of one time zone.
type calendar struct {
	zone *time.Location
}

// hourStart returns the start of the local hour that holds t. Some zones are
// not a whole number of hours from UTC.
func (c calendar) hourStart(t time.Time) time.Time {
	local := t.In(c.zone)
	_, minute, second := local.Clock()
	start := time.Unix(t.Unix()-int64(minute*60+second), 0)
	// Where clocks move by half an hour, an hour starts at the change.
	if changed, _ := local.ZoneBounds(); changed.After(start) {
		return changed
	}
	return start
}

// hourEnd returns the start of the hour after the one that holds t.
func (c calendar) hourEnd(t time.Time) time.Time {
	local := t.In(c.zone)
	_, minute, second := local.Clock()
	end := time.Unix(t.Unix()-int64(minute*60+second), 0).Add(time.Hour)
	if _, changes := local.ZoneBounds(); changes.After(t) && changes.Before(end) {
		return changes
	}
	return end
}

// date returns the first instant of a date. As in time.Date, the month and the
// day may be out of range.
func (c calendar) date(year int, month time.Month, day int) time.Time {
	noon := time.Date(year, month, day, 12, 0, 0, 0, c.zone)
	// Where clocks change at midnight it comes twice or not at all, so it is
	// found by walking back from noon.
	start := noon
	for {
		earlier := c.hourStart(start.Add(-time.Second))
		if earlier.In(c.zone).Day() != noon.Day() {
			return start
		}
		start = earlier
	}
}

func (c calendar) dayStart(t time.Time) time.Time {
	return c.date(t.In(c.zone).Date())
}

func (c calendar) dayEnd(t time.Time) time.Time {
	year, month, day := t.In(c.zone).Date()
	return c.date(year, month, day+1)
}

// billingPeriod returns the period that holds t, or one that is so many before
// it. A billing day past the end of a month is its last day.
func (c calendar) billingPeriod(t time.Time, billingDay, before int) span {
	year, month, _ := t.In(c.zone).Date()
	start := func(month time.Month) int64 {
		lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		return c.date(year, month, min(billingDay, lastDay)).Unix()
	}
	if t.Unix() < start(month) {
		month--
	}
	month -= time.Month(before)
	return span{start(month), start(month + 1)}
}

// month returns the calendar month that holds t.
func (c calendar) month(t time.Time) span {
	return c.billingPeriod(t, 1, 0)
}

// A span is a time in Unix seconds. It includes from and excludes to.
type span struct {
	from, to int64
}

func (s span) holds(t int64) bool { return s.from <= t && t < s.to }

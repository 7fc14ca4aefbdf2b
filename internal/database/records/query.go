package records

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A QueryError says what is wrong with a question, and what to write instead.
type QueryError string

func (e QueryError) Error() string { return string(e) }

func queryErrorf(format string, args ...any) error {
	return QueryError(fmt.Sprintf(format, args...))
}

// A Filter narrows a report, or a search of refusals.
type Filter struct {
	// From and To may be zero, for the default. To is exclusive.
	From, To time.Time
	// These are nil for all. The client "" is every unknown caller.
	Client, Tenant *string
	Rule           string
}

// parseFilter reads the parameters that every question takes. It refuses any
// that is not one of those or of others, since a misspelt filter would
// otherwise give one customer everyone's figures.
func (c calendar) parseFilter(values url.Values, now time.Time, others ...string) (Filter, error) {
	known := append(others, "from", "to", "client", "tenant", "rule")
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) {
			return Filter{}, queryErrorf("%.40q is not a parameter here; write one of %s", name, strings.Join(known, ", "))
		}
		if len(values[name]) > 1 && name != "by" {
			return Filter{}, queryErrorf("%s is given more than once; keep one", name)
		}
	}
	filter := Filter{Client: optional(values, "client"), Tenant: optional(values, "tenant"), Rule: values.Get("rule")}
	var err error
	if filter.From, err = c.parseTime("from", values.Get("from"), now); err != nil {
		return Filter{}, err
	}
	if filter.To, err = c.parseTime("to", values.Get("to"), now); err != nil {
		return Filter{}, err
	}
	if !filter.From.IsZero() && !filter.To.IsZero() && !filter.To.After(filter.From) {
		return Filter{}, queryErrorf("to must be later than from, since it is exclusive; for one day, write the next day as to")
	}
	return filter, nil
}

func optional(values url.Values, name string) *string {
	if !values.Has(name) {
		return nil
	}
	return new(values.Get(name))
}

// parseTime reads a time in the calendar's zone, unless it names its own. Empty text is the zero time.
func (c calendar) parseTime(name, text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		// Other numbers are more likely years, dates without hyphens, or milliseconds.
		const earliest, latest = 100_000_000, 100_000_000_000
		if seconds == 0 || earliest <= seconds && seconds < latest {
			return time.Unix(seconds, 0), nil
		}
	}
	for _, layout := range []string{time.DateOnly, "2006-01"} {
		if t, err := time.Parse(layout, text); err == nil && t.Year() >= 1970 {
			return c.date(t.Date()), nil
		}
	}
	if t, ok := c.parseDateTime(text); ok && t.Year() >= 1970 {
		return t, nil
	}
	if t, ok := c.parseTimeOfDay(text, now); ok {
		return t, nil
	}
	return time.Time{}, queryErrorf("%s: %.40q is not a time; write a date such as 2024-03-01, a time such as 2024-03-01T14:03:00Z, or Unix seconds", name, text)
}

func (c calendar) parseDateTime(text string) (time.Time, bool) {
	text = strings.ToUpper(text)
	if len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == ' ' {
		text = strings.Replace(text, " ", "T", 1)
	}
	// In a URL, the + of an offset arrives as a space unless it was escaped.
	text = strings.Replace(text, " ", "+", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.ParseInLocation(layout, text, c.zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// parseTimeOfDay reads such as 14:03, as the last time that the clock showed it.
func (c calendar) parseTimeOfDay(text string, now time.Time) (time.Time, bool) {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		clock, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		year, month, day := now.In(c.zone).Date()
		t := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, c.zone)
		if t.After(now) {
			t = t.AddDate(0, 0, -1)
		}
		return t, true
	}
	return time.Time{}, false
}

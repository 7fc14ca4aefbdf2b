package records

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
)

func calendarOf(zone string) calendar { return calendar{assert.Must(time.LoadLocation(zone))} }

func TestTimesAsPeopleWriteThem(t *testing.T) {
	paris := calendarOf("Europe/Paris")
	for text, want := range map[string]string{
		"2024-03-01":                "2024-02-29T23:00:00Z",
		"2024-07":                   "2024-06-30T22:00:00Z",
		" 1709251200 ":              "2024-03-01T00:00:00Z",
		"0":                         "1970-01-01T00:00:00Z",
		"2024-03-01t14:03:00.5z":    "2024-03-01T14:03:00Z",
		"2024-03-01T14:03:00+02:00": "2024-03-01T12:03:00Z",
		"2024-03-01T14:03:00 02:00": "2024-03-01T12:03:00Z",
		"2024-03-01 14:03":          "2024-03-01T13:03:00Z",
		"9:30":                      "2024-03-20T08:30:00Z",
		"14:03":                     "2024-03-19T13:03:00Z", // not yet today
	} {
		got, err := paris.parseTime("from", text, at("2024-03-20T12:00:00Z"))
		assert.NoError(t, err)
		assert.Equal(t, text, got.UTC().Format(time.RFC3339), want)
	}
}

func TestABadQuestionSaysWhatToWrite(t *testing.T) {
	r := &Recorder{calendar: calendarOf("UTC")}
	check := func(query, want string, err error) {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
	for query, want := range map[string]string{
		"by=customer":                   "write one or more of client, tenant",
		"from=03/01/2024":               "write a date such as 2024-03-01",
		"from=2024-02-30":               "write a date",
		"from=20240301":                 "write a date",
		"to=1709251200000":              "Unix seconds",
		"from=0001-01-01":               "write a date",
		"from=2024-03-01&to=2024-03-01": "write the next day",
		"period=last":                   "write current or previous",
		"period=current&to=2024-03-01":  "keep one",
		"clinet=acme":                   "write one of by, period, from, to, client",
		"client=a&client=b":             "keep one",
	} {
		_, err := r.ParseReport(assert.Must(url.ParseQuery(query)), time.Now())
		check(query, want, err)
	}
	for query, want := range map[string]string{
		"at=teatime":               "such as 14:03",
		"at=14:03&from=2024-03-01": "keep one",
		"address=acme":             "such as 203.0.113.7",
		"n=0":                      "from 1 to 10000",
	} {
		_, err := r.ParseRefusals(assert.Must(url.ParseQuery(query)), time.Now())
		check(query, want, err)
	}
}

// Havana and Santiago change their clocks at midnight, and Lord Howe by half an hour.
func TestHoursAndDaysTileAYearOfClockChanges(t *testing.T) {
	for _, zone := range []string{"Europe/Paris", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"} {
		c := calendarOf(zone)
		start := c.date(2024, 1, 1)
		today := start
		for hour := start; hour.Before(c.date(2025, 1, 1)); hour = c.hourEnd(hour) {
			if hour.In(c.zone).Day() != today.In(c.zone).Day() {
				assert.Equal(t, zone+": end of a day", c.dayEnd(today).Unix(), hour.Unix())
				today = hour
			}
			last := c.hourEnd(hour).Add(-time.Second)
			if !c.hourStart(last).Equal(hour) || !c.dayStart(last).Equal(today) {
				t.Fatalf("%s: %v is in the hour of %v and the day of %v", zone, last, c.hourStart(last), c.dayStart(last))
			}
		}
	}
}

func TestABillingDayPastAMonthsEndIsItsLastDay(t *testing.T) {
	for _, c := range []struct {
		now        string
		billingDay int
		from, to   string
	}{
		{"2024-02-28T12:00:00Z", 29, "2024-01-29", "2024-02-29"},
		{"2023-02-28T12:00:00Z", 29, "2023-02-28", "2023-03-29"},
		{"2024-03-29T12:00:00Z", 30, "2024-02-29", "2024-03-30"},
		{"2024-03-30T23:00:00Z", 31, "2024-03-31", "2024-04-30"},
		{"2024-01-05T12:00:00Z", 31, "2023-12-31", "2024-01-31"},
	} {
		paris := calendarOf("Europe/Paris")
		got := paris.billingPeriod(at(c.now), c.billingDay, 0)
		midnight := func(date string) int64 {
			return assert.Must(time.ParseInLocation(time.DateOnly, date, paris.zone)).Unix()
		}
		assert.Equal(t, c.now, got, span{midnight(c.from), midnight(c.to)})
	}
}

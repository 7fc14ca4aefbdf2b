package storetest

import (
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func billingTests() map[string]func(*scene) {
	return map[string]func(*scene){
		"a month begins on the billing day, or on a short month's last": func(s *scene) {
			for _, c := range []struct {
				day    int
				zone   string
				starts []string
			}{
				{17, "UTC", []string{"2031-11-17T00:00:00Z", "2031-12-17T00:00:00Z", "2032-01-17T00:00:00Z"}},
				{29, "UTC", []string{"2031-01-29T00:00:00Z", "2031-02-28T00:00:00Z", "2031-03-29T00:00:00Z"}},
				{29, "UTC", []string{"2032-01-29T00:00:00Z", "2032-02-29T00:00:00Z", "2032-03-29T00:00:00Z"}},
				{30, "Asia/Tokyo", []string{"2032-01-30T00:00:00+09:00", "2032-02-29T00:00:00+09:00", "2032-03-30T00:00:00+09:00"}},
				{31, "UTC", []string{"2031-01-31T00:00:00Z", "2031-02-28T00:00:00Z", "2031-03-31T00:00:00Z", "2031-04-30T00:00:00Z", "2031-05-31T00:00:00Z"}},
				{30, "Europe/Paris", []string{"2031-02-28T00:00:00+01:00", "2031-03-30T00:00:00+01:00", "2031-04-30T00:00:00+02:00"}},
				// A day with no midnight, one with two, and one that never came.
				{15, "America/Sao_Paulo", []string{"2017-09-15T00:00:00-03:00", "2017-10-15T01:00:00-02:00", "2017-11-15T00:00:00-02:00"}},
				{5, "America/Havana", []string{"2023-10-05T00:00:00-04:00", "2023-11-05T00:00:00-04:00", "2023-12-05T00:00:00-05:00"}},
				{30, "Pacific/Apia", []string{"2011-11-30T00:00:00-10:00", "2011-12-31T00:00:00+14:00", "2012-01-30T00:00:00+14:00"}},
			} {
				l := s.limiter(c.starts[0], s.billed(c.day, c.zone))
				s.set(s.instant(c.starts[0]))
				for _, next := range c.starts[1:] {
					s.admits(l, 10)
					s.renewsAt(l, next)
				}
				s.admits(l, 10)
			}
		},
		"clients with different days renew apart": func(s *scene) {
			fifth, twentieth := s.limiter("a", s.billed(5, "UTC")), s.limiter("b", s.billed(20, "UTC"))
			s.reserve(0, charge(fifth, 10), charge(twentieth, 10))
			s.renewsAt(fifth, "2031-03-05T00:00:00Z")
			s.admits(fifth, 10)
			s.renewsAt(twentieth, "2031-03-20T00:00:00Z")
			s.admits(twentieth, 10)
		},
		"a new billing day applies when the stored window ends": func(s *scene) {
			s.admits(s.limiter("a", s.billed(20, "UTC")), 4)
			moved := s.limiter("a", s.billed(5, "UTC"))
			s.set(s.instant("2031-03-10T00:00:00Z"))
			s.admits(moved, 6)
			s.renewsAt(moved, "2031-03-20T00:00:00Z")
			s.admits(moved, 10)
			s.renewsAt(moved, "2031-04-05T00:00:00Z")
		},
		"debt is paid off by billing periods": func(s *scene) {
			l := s.limiter("a", s.billed(31, "UTC"))
			assert.NoError(s, s.admits(l, 1).Settle(s.Context(), charge(l, 25)))
			assert.Equal(s, "used", s.reserve(0, charge(l, 1)).Items[0].Used, 25)
			s.renewsAt(l, "2031-04-30T00:00:00Z")
			s.hasLeft(l, 5)
		},
		"a clock set back past the billing day keeps the count": func(s *scene) {
			l := s.limiter("a", s.billed(3, "UTC"))
			s.at(time.Minute)
			s.admits(l, 10)
			s.at(-time.Hour)
			s.refuses(l, 1, time.Hour)
		},
	}
}

// billed is 10 for each month that begins on day.
func (s *scene) billed(day int, zone string) algorithm.Spec {
	spec := s.spec("10/month", algorithm.Default)
	spec.RenewsOnBillingDay = true
	spec.BillingDay = day
	spec.Location = assert.Must(time.LoadLocation(zone))
	return spec
}

func (s *scene) instant(text string) time.Time {
	return assert.Must(time.Parse(time.RFC3339, text))
}

// renewsAt fails the test unless a spent limit refuses until then, and moves the clock there.
func (s *scene) renewsAt(l *engine.Limiter, text string) {
	s.Helper()
	then := s.instant(text)
	s.refuses(l, 1, then.Sub(s.now()))
	s.set(then.Add(-us))
	s.refuses(l, 1, us)
	s.set(then)
}

package storetest

import (
	"time"
	_ "time/tzdata" // the zones below, on machines without a database

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func clockTests() map[string]func(*scene) {
	return map[string]func(*scene){
		"a slightly older timestamp counts as the latest": func(s *scene) {
			for _, kind := range rateKinds() {
				l, admitted := s.limiter("a", s.spec("1/s", kind)), 0
				for _, at := range []time.Duration{10 * sec, 9 * sec, 10 * sec, 9 * sec, 10 * sec} {
					s.at(at)
					admitted += s.passes(l, 1)
				}
				assert.Equal(s, kind.String(), admitted, 1)
			}
			s.at(9 * sec)
			s.refuses(s.limiter("a", s.spec("1/s", algorithm.TokenBucket)), 1, 2*sec)
		},
		"a clock set back mints nothing and locks nobody out": func(s *scene) {
			for _, kind := range rateKinds() {
				s.at(2*time.Hour + 10*sec)
				l := s.limiter("a", s.spec("10/m", kind))
				s.admits(l, 10)
				s.pass(-time.Hour)
				r := s.reserve(0, charge(l, 1))
				assert.Equal(s, kind.String()+" is refused for a period at most", r.Outcome == engine.Refused && r.RetryAfter <= time.Minute, true)
				s.pass(r.RetryAfter - us)
				s.refuses(l, 1, us)
				s.pass(us)
				s.admits(l, 1)
			}
		},
		"days and months follow the calendar of their zone": func(s *scene) {
			for _, c := range []struct {
				rate, zone, spent string
				wait              time.Duration
			}{
				{"5/month", "Asia/Tokyo", "2031-01-01T00:00:00+09:00", 31 * 24 * time.Hour},
				{"5/month", "UTC", "2031-02-01T00:00:00Z", 28 * 24 * time.Hour},
				{"5/month", "America/New_York", "2032-02-01T00:00:00-05:00", 29 * 24 * time.Hour},
				{"5/month", "Asia/Kolkata", "2031-12-31T23:00:00+05:30", time.Hour},
				{"5/d", "Europe/Paris", "2031-03-30T00:00:00+01:00", 23 * time.Hour},
				{"5/d", "Europe/Paris", "2031-10-26T00:00:00+02:00", 25 * time.Hour},
				{"5/d", "America/Sao_Paulo", "2017-10-14T23:30:00-03:00", 30 * time.Minute}, // no midnight
				{"5/d", "America/Havana", "2023-11-04T23:00:00-04:00", time.Hour},           // two midnights
			} {
				spec := s.spec(c.rate, algorithm.Default)
				var err error
				spec.Location, err = time.LoadLocation(c.zone)
				assert.NoError(s, err)
				spent, err := time.Parse(time.RFC3339, c.spent)
				assert.NoError(s, err)
				s.set(spent)
				l := s.limiter(c.spent, spec)
				s.admits(l, 5)
				s.refuses(l, 1, c.wait)
				s.pass(c.wait - us)
				s.refuses(l, 1, us)
				s.pass(us)
				s.admits(l, 5)
			}
		},
		"debt follows the calendar too": func(s *scene) {
			l := s.limiter("a", s.spec("10/month", algorithm.Default))
			assert.NoError(s, s.admits(l, 1).Settle(s.Context(), charge(l, 25)))
			may := time.Date(2031, time.May, 1, 0, 0, 0, 0, time.UTC)
			s.refuses(l, 1, may.Sub(origin()))
			s.set(may)
			s.hasLeft(l, 5)
		},
	}
}

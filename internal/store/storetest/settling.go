package storetest

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func settlingTests() map[string]func(*scene) {
	return map[string]func(*scene){
		"settling corrects a charge either way, once": func(s *scene) {
			for _, kind := range countingKinds() {
				l := s.limiter("a", s.spec("100/m", kind))
				r := s.admits(l, 60)
				assert.NoError(s, r.Settle(s.Context(), charge(l, 25)))
				assert.NoError(s, r.Cancel(s.Context()))
				s.hasLeft(l, 75)
				assert.NoError(s, s.admits(l, 5).Settle(s.Context(), charge(l, 15)))
				assert.NoError(s, s.admits(l, 60).Cancel(s.Context()))
				s.hasLeft(l, 60)
			}
		},
		"a refund goes to the window or entry that was charged": func(s *scene) {
			for _, kind := range []algorithm.Kind{algorithm.FixedWindow, algorithm.SlidingLog, algorithm.SlidingCounter} {
				s.at(0)
				l := s.limiter("a", s.spec("10/m", kind))
				old := s.admits(l, 4)
				s.at(time.Minute)
				s.admits(l, 6)
				assert.NoError(s, old.Cancel(s.Context()))
				s.hasLeft(l, 4)
			}
			l := s.limiter("b", s.spec("10/m", algorithm.SlidingLog))
			first := s.admits(l, 5)
			s.pass(30 * sec)
			s.admits(l, 5)
			assert.NoError(s, first.Settle(s.Context(), charge(l, 2)))
			s.refuses(l, 5, 30*sec)
			s.refuses(l, 6, 60*sec)
		},
		"debt is paid off at the limit's rate": func(s *scene) {
			for kind, wait := range map[algorithm.Kind]time.Duration{
				algorithm.TokenBucket: 96 * sec, algorithm.GCRA: 96 * sec, algorithm.LeakyBucket: 150 * sec,
				algorithm.FixedWindow: 120 * sec, algorithm.SlidingLog: 120 * sec, algorithm.SlidingCounter: 150*sec + us,
			} {
				s.at(0)
				l := s.limiter("a", s.spec("10/m", kind))
				assert.NoError(s, s.admits(l, 1).Settle(s.Context(), charge(l, 25)))
				s.refuses(l, 1, wait)
				s.at(wait - us)
				s.refuses(l, 1, us)
				s.at(wait)
				s.admits(l, 1)
			}
		},
		"debt stops at ten capacities": func(s *scene) {
			for _, kind := range rateKinds() {
				s.at(0)
				l := s.limiter("a", s.spec("1000/m", kind))
				for range 2 {
					_, err := engine.Record(s.Context(), charge(l, math.MaxInt64))
					assert.NoError(s, err)
				}
				wait := s.reserve(0, charge(l, 1)).RetryAfter
				assert.Equal(s, kind.String()+" waits 10 to 11 periods", wait > 10*time.Minute && wait <= 11*time.Minute+us, true)
			}
		},
		"only the last booked turn is given back": func(s *scene) {
			l := s.limiter("a", s.spec("10/s", algorithm.LeakyBucket))
			s.admits(l, 1)
			middle, last := s.reserve(sec, charge(l, 1)), s.reserve(sec, charge(l, 1))
			assert.NoError(s, middle.Cancel(s.Context()))
			s.refuses(l, 1, 300*ms)
			assert.NoError(s, last.Cancel(s.Context()))
			s.refuses(l, 1, 200*ms)
		},
		"slots come back by settling or cancelling": func(s *scene) {
			l := s.limiter("a", slots(2), s.spec("10/h", algorithm.Default))
			first, second := s.admits(l, 3), s.admits(l, 3)
			assert.Equal(s, "outcome", s.reserve(0, charge(l, 1)).Outcome, engine.Refused)
			assert.NoError(s, first.Settle(s.Context()))
			assert.NoError(s, first.Settle(s.Context()))
			s.hasLeft(l, 1, 4)
			assert.NoError(s, second.Cancel(s.Context()))
			s.hasLeft(l, 2, 7)
		},
		"a slot from before a reset frees no other": func(s *scene) {
			l := s.limiter("a", slots(1))
			old := s.admits(l, 1)
			assert.NoError(s, l.Reset(s.Context(), "key"))
			s.admits(l, 1)
			assert.NoError(s, old.Settle(s.Context()))
			s.hasLeft(l, 0)
		},
	}
}

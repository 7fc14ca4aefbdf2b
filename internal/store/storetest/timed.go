package storetest

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
)

const (
	sec = time.Second
	ms  = time.Millisecond
	us  = time.Microsecond
)

// step is a request and what it must get. A retry of 0 means admitted.
type step struct {
	at        time.Duration
	cost      int64
	retry     time.Duration
	remaining int64
	reset     time.Duration
}

func (s *scene) play(l *engine.Limiter, steps ...step) {
	s.Helper()
	for _, want := range steps {
		s.at(want.at)
		r := s.reserve(0, charge(l, want.cost))
		it := r.Binding()
		assert.Equal(s, l.Limits()[0].Kind.String(), step{want.at, want.cost, r.RetryAfter, it.Remaining, it.Reset.Sub(origin())}, want)
		assert.Equal(s, "admitted", r.Outcome == engine.Allowed, want.retry == 0)
	}
}

func (s *scene) buckets(rate string, burst int64, each func(*engine.Limiter)) {
	for _, kind := range []algorithm.Kind{algorithm.TokenBucket, algorithm.GCRA} {
		spec := s.spec(rate, kind)
		spec.Burst = burst
		s.at(0)
		each(s.limiter(rate, spec))
	}
}

func timedTests() map[string]func(*scene) {
	return map[string]func(*scene){
		"buckets start full and refill steadily": func(s *scene) {
			s.buckets("2/s", 4, func(l *engine.Limiter) {
				s.play(l,
					step{0, 3, 0, 1, 1500 * ms},
					step{0, 2, 500 * ms, 1, 1500 * ms},
					step{500*ms - us, 2, us, 1, 1500 * ms},
					step{500 * ms, 2, 0, 0, 2500 * ms},
					step{1250 * ms, 1, 0, 0, 3 * sec},
					step{time.Hour, 4, 0, 0, time.Hour + 2*sec})
			})
		},
		"a fixed window is renewed on the clock": func(s *scene) {
			s.play(s.limiter("a", s.spec("3/m", algorithm.FixedWindow)),
				step{10 * sec, 2, 0, 1, 60 * sec},
				step{20 * sec, 2, 40 * sec, 1, 60 * sec},
				step{60*sec - us, 1, 0, 0, 60 * sec},
				step{60 * sec, 3, 0, 0, 120 * sec})
		},
		"a sliding log frees each request one period later": func(s *scene) {
			s.play(s.limiter("a", s.spec("3/m", algorithm.SlidingLog)),
				step{10 * sec, 1, 0, 2, 70 * sec},
				step{30 * sec, 2, 0, 0, 90 * sec},
				step{60 * sec, 1, 10 * sec, 0, 90 * sec},
				step{60 * sec, 2, 30 * sec, 0, 90 * sec},
				step{70 * sec, 1, 0, 0, 130 * sec},
				step{90 * sec, 1, 0, 1, 150 * sec})
		},
		"a sliding counter weighs the previous window": func(s *scene) {
			s.play(s.limiter("a", s.spec("10/m", algorithm.SlidingCounter)),
				step{30 * sec, 10, 0, 0, 114*sec + us},
				step{60 * sec, 1, us, 0, 114*sec + us},
				step{75 * sec, 3, 0, 0, 160*sec + us},
				step{75 * sec, 1, 3*sec + us, 0, 160*sec + us},
				step{150 * sec, 9, 0, 0, 233_333_334 * us})
		},
		"a leaky bucket books turns evenly up to its queue": func(s *scene) {
			spec := s.spec("10/s", algorithm.LeakyBucket)
			spec.Queue = new(int64(3))
			l := s.limiter("a", spec)
			for _, delay := range []time.Duration{0, 100 * ms, 200 * ms, 300 * ms} {
				r := s.reserve(engine.NoDeadline, charge(l, 1))
				assert.Equal(s, "outcome", r.Outcome, engine.Allowed)
				assert.Equal(s, "delay", r.Delay, delay)
			}
			assert.Equal(s, "retry with a full queue", s.reserve(engine.NoDeadline, charge(l, 1)).RetryAfter, 100*ms)
			assert.Equal(s, "retry with little time", s.reserve(50*ms, charge(l, 1)).RetryAfter, 350*ms)
			s.refuses(l, 1, 400*ms)
			s.at(time.Hour)
			s.admits(l, 25)
			s.refuses(l, 1, 2500*ms)
		},
		"requests exactly one interval apart all pass": func(s *scene) {
			s.buckets("10/13s", 1, func(l *engine.Limiter) {
				for i := range 30 {
					s.at(time.Duration(i) * 1300 * ms)
					s.admits(l, 1)
				}
			})
		},
		"frequent asking does not stall the refill": func(s *scene) {
			s.buckets("10/30s", 0, func(l *engine.Limiter) {
				s.admits(l, 10)
				for i := 1; i <= 30; i++ {
					s.pass(sec)
					assert.Equal(s, fmt.Sprint("admitted at second ", i), s.passes(l, 1) == 1, i%3 == 0)
				}
			})
		},
		"the slowest rate waits its whole period": func(s *scene) {
			for _, kind := range []algorithm.Kind{algorithm.TokenBucket, algorithm.GCRA, algorithm.SlidingLog, algorithm.LeakyBucket} {
				l := s.limiter("a", s.spec("1/366d", kind))
				s.admits(l, 1)
				s.refuses(l, 1, algorithm.MaxPeriod)
			}
		},
		"the second period has the full allowance for any n": func(s *scene) {
			for _, n := range []int64{1, 7, 65_535, 65_536, 999_983, 1e9, 1e12} {
				for _, kind := range []algorithm.Kind{algorithm.TokenBucket, algorithm.FixedWindow, algorithm.SlidingLog} {
					l := s.limiter(fmt.Sprint(n), algorithm.Spec{N: n, Period: sec, Kind: kind})
					s.admits(l, n)
					s.hasLeft(l, 0)
					s.pass(sec)
					s.admits(l, n)
				}
			}
		},
	}
}

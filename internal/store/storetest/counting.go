package storetest

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func slots(n int64) algorithm.Spec { return algorithm.Spec{N: n, Kind: algorithm.Concurrent} }

func countingTests() map[string]func(*scene) {
	return map[string]func(*scene){
		"first requests at once admit exactly the limit": func(s *scene) {
			limiters := []*engine.Limiter{s.limiter("a", slots(5))}
			for _, kind := range rateKinds() {
				spec := s.spec("5/h", kind)
				if kind == algorithm.LeakyBucket {
					spec.Queue = new(int64(4))
				}
				limiters = append(limiters, s.limiter("a", spec))
			}
			for _, l := range limiters {
				var admitted, refused atomic.Int64
				var wg sync.WaitGroup
				for range 100 {
					wg.Go(func() {
						r, err := engine.Reserve(s.Context(), engine.NoDeadline, charge(l, 1))
						if err == nil && r.Outcome == engine.Allowed {
							admitted.Add(1)
						} else if err == nil && r.Outcome == engine.Refused {
							refused.Add(1)
						}
					})
				}
				wg.Wait()
				assert.Equal(s, l.Limits()[0].Kind.String(), [2]int64{admitted.Load(), refused.Load()}, [2]int64{5, 95})
			}
		},
		"usage carries over when the limit changes": func(s *scene) {
			for _, kind := range []algorithm.Kind{algorithm.TokenBucket, algorithm.FixedWindow, algorithm.SlidingLog, algorithm.SlidingCounter} {
				assert.Equal(s, "of 10", s.passes(s.limiter("raised", s.spec("10/h", kind)), 50), 10)
				assert.Equal(s, "of 20", s.passes(s.limiter("raised", s.spec("20/h", kind)), 50), 10)
				s.admits(s.limiter("lowered", s.spec("100/h", kind)), 15)
				s.hasLeft(s.limiter("lowered", s.spec("20/h", kind)), 5)
			}
		},
		"a limit of 0 refuses all and recovers when raised": func(s *scene) {
			for _, kind := range rateKinds() {
				r := s.reserve(0, charge(s.limiter("a", s.spec("0/s", kind)), 1))
				assert.Equal(s, "outcome", r.Outcome, engine.Blocked)
				assert.Equal(s, "retry", r.RetryAfter, 0)
				s.admits(s.limiter("a", s.spec("10/s", kind)), 10)
			}
		},
		"a refusal costs the other limits nothing": func(s *scene) {
			for _, kind := range countingKinds() {
				group, route := s.limiter("group", s.spec("10/m", kind)), s.limiter("route", s.spec("3/m", kind))
				for range 5 {
					s.reserve(0, charge(group, 1), charge(route, 1))
				}
				s.hasLeft(group, 7)
				assert.Equal(s, "outcome", s.reserve(0, charge(group, 1), charge(route, 4)).Outcome, engine.TooCostly)
				s.hasLeft(group, 7)
			}
		},
		"stacked limits refuse for the longest wait": func(s *scene) {
			l := s.limiter("a", s.spec("2/s", algorithm.GCRA), s.spec("4/m", algorithm.SlidingLog), s.spec("9/h", algorithm.FixedWindow))
			s.admits(l, 2)
			s.refuses(l, 1, 500*ms)
			s.at(sec)
			s.admits(l, 2)
			s.refuses(l, 1, 59*sec)
			s.hasLeft(l, 0, 0, 5)
		},
		"repeated charges to one limit are summed": func(s *scene) {
			l := s.limiter("a", s.spec("10/m", algorithm.Default))
			s.reserve(0, charge(l, 2), charge(l, 3))
			assert.Equal(s, "outcome", s.reserve(0, charge(l, 3), charge(l, 3)).Outcome, engine.Refused)
			s.hasLeft(l, 5)
		},
		"names, algorithms and keys keep separate counts": func(s *scene) {
			s.admits(s.limiter("a", s.spec("1/m", algorithm.GCRA)), 1)
			s.admits(s.limiter("b", s.spec("1/m", algorithm.GCRA)), 1)
			l := s.limiter("a", s.spec("1/m", algorithm.TokenBucket))
			long := strings.Repeat("k", 1<<20)
			for _, key := range []string{"key", "", "\x00", "{key}", "key\r\n", long, long + "2"} {
				for _, want := range []engine.Outcome{engine.Allowed, engine.Refused} {
					assert.Equal(s, "outcome", s.reserve(0, engine.Charge{Limiter: l, Key: key, Cost: engine.Flat(1)}).Outcome, want)
				}
			}
		},
		"a plan without a limit does not erase it": func(s *scene) {
			free := s.limiter("api", s.spec("5/s", algorithm.Default), s.spec("5/d", algorithm.Default))
			s.admits(free, 5)
			s.at(time.Hour)
			s.admits(s.limiter("api", s.spec("50/s", algorithm.Default)), 1)
			s.at(2 * time.Hour)
			s.hasLeft(free, 5, 0)
		},
		"peek spends nothing and reset forgets everything": func(s *scene) {
			for _, kind := range countingKinds() {
				l := s.limiter(kind.String(), s.spec("5/m", kind), slots(3))
				s.admits(l, 4)
				s.hasLeft(l, 1, 2)
				s.hasLeft(l, 1, 2)
				assert.NoError(s, l.Reset(s.Context(), "key"))
				s.hasLeft(l, 5, 3)
			}
		},
		"a shadow is charged only with an admission, and only if it fits": func(s *scene) {
			enforced := s.limiter("enforced", s.spec("3/m", algorithm.Default))
			tight := s.build(engine.Config{Name: "tight", Shadow: true, Limits: []algorithm.Spec{s.spec("1/m", algorithm.LeakyBucket), s.spec("9/h", algorithm.Default)}})
			loose := s.build(engine.Config{Name: "loose", Shadow: true, Limits: []algorithm.Spec{s.spec("9/m", algorithm.Default)}})
			for i := range 5 {
				r := s.reserve(engine.NoDeadline, charge(tight, 1), charge(enforced, 1), charge(loose, 1))
				assert.Equal(s, "admitted", r.Outcome == engine.Allowed, i < 3)
				assert.Equal(s, "shadow fits", r.Items[0].Outcome == engine.Allowed, i < 2)
				assert.Equal(s, "delay", r.Delay, 0)
			}
			s.hasLeft(tight, 0, 7)
			s.hasLeft(loose, 6)
		},
	}
}

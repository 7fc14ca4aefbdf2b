package storetest

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// model is each algorithm by its definition: it keeps every admission, and works
// out each answer from all of them in unbounded fractions. Times are microseconds.
type model struct {
	kind                algorithm.Kind
	n, period, capacity int64
	admitted            []admission
}

type admission struct{ at, cost int64 }

func rat(n int64) *big.Rat { return big.NewRat(n, 1) }

func times(a *big.Rat, n int64) *big.Rat { return new(big.Rat).Mul(a, rat(n)) }

func floor(r *big.Rat) int64 { return new(big.Int).Div(r.Num(), r.Denom()).Int64() }

func ceil(r *big.Rat) int64 { return -floor(times(r, -1)) }

// interval is the time that one unit of cost takes to drain.
func (m *model) interval() *big.Rat {
	exact := big.NewRat(m.period, m.n)
	if m.kind == algorithm.TokenBucket {
		return exact
	}
	return big.NewRat(ceil(times(exact, 1000)), 1000)
}

// backlog is how long the admitted cost still takes to drain at now.
func (m *model) backlog(now int64) *big.Rat {
	drained, interval := rat(0), m.interval()
	for _, a := range m.admitted {
		if drained.Cmp(rat(a.at)) < 0 {
			drained = rat(a.at)
		}
		drained.Add(drained, times(interval, a.cost))
	}
	if drained.Sub(drained, rat(now)).Sign() < 0 {
		return rat(0)
	}
	return drained
}

// sum is the cost admitted from one instant up to another, both included.
func (m *model) sum(from, to int64) (total int64) {
	for _, a := range m.admitted {
		if a.at >= from && a.at <= to {
			total += a.cost
		}
	}
	return total
}

// room is the largest cost that fits at now.
func (m *model) room(now int64) int64 {
	start := now - now%m.period
	switch m.kind {
	case algorithm.FixedWindow:
		return m.n - m.sum(start, now)
	case algorithm.SlidingLog:
		return m.n - m.sum(now-m.period+1, now)
	case algorithm.SlidingCounter:
		weight := big.NewRat(m.period-(now-start), m.period)
		return m.n - m.sum(start, now) - floor(times(weight, m.sum(start-m.period, start-1)))
	}
	used := m.backlog(now)
	used.Quo(used, m.interval())
	if m.kind == algorithm.LeakyBucket && used.Cmp(rat(m.n)) <= 0 {
		return m.capacity // any cost may book the next turn
	}
	return floor(used.Sub(rat(m.capacity), used))
}

// bound is the most that may be admitted in a span of this length.
func (m *model) bound(span int64) int64 {
	switch m.kind {
	case algorithm.SlidingLog:
		return (span/m.period + 1) * m.n
	case algorithm.FixedWindow, algorithm.SlidingCounter:
		return (span/m.period + 2) * m.n
	case algorithm.LeakyBucket:
		return 2*m.n + floor(times(big.NewRat(m.n, m.period), span))
	}
	return m.capacity + floor(times(big.NewRat(m.n, m.period), span))
}

// drawSpecs gives the extremes and some seeded limits that kind can keep.
func drawSpecs(rng *rand.Rand, kind algorithm.Kind, count int) (specs []algorithm.Spec) {
	candidates := []algorithm.Spec{
		{N: 1e9, Period: time.Minute}, {N: 1, Period: algorithm.MaxPeriod}, {N: algorithm.MaxN - 11, Period: algorithm.MaxPeriod},
		{N: algorithm.MaxN, Period: ms}, {N: 10, Period: sec, Burst: 10}, {N: 3, Period: ms},
	}
	for range count {
		spec := algorithm.Spec{N: 1 + rng.Int64N(1<<rng.IntN(36)), Period: ms + time.Duration(rng.Int64N(1<<rng.IntN(42)))*us}
		if rng.IntN(2) == 0 {
			spec.Burst = 1 + rng.Int64N(3*spec.N)
		}
		candidates = append(candidates, spec)
	}
	for _, spec := range candidates {
		if spec.Kind = kind; kind != algorithm.TokenBucket && kind != algorithm.GCRA {
			spec.Burst = 0
		}
		if _, err := spec.Compile(); err == nil {
			specs = append(specs, spec)
		}
	}
	return specs
}

// drawPause is mostly small beside the period, so that limits stay under pressure.
func drawPause(rng *rand.Rand, period time.Duration) time.Duration {
	longest := [...]time.Duration{0, 0, 2 * us, period / 100, period / 10, period / 3, period / 3, period * 2}[rng.IntN(8)]
	return time.Duration(rng.Int64N(longest.Microseconds()+1)) * us
}

func modelTests() map[string]func(*scene) {
	tests := map[string]func(*scene){}
	for _, kind := range rateKinds() {
		tests[kind.String()+" follows its definition"] = func(s *scene) {
			rng := rand.New(rand.NewPCG(1, uint64(kind)))
			for i, spec := range drawSpecs(rng, kind, 10) {
				s.at(0)
				s.followModel(rng, s.limiter(fmt.Sprint(i), spec), spec)
			}
		}
	}
	return tests
}

func (s *scene) followModel(rng *rand.Rand, l *engine.Limiter, spec algorithm.Spec) {
	m := &model{kind: spec.Kind, n: spec.N, period: spec.Period.Microseconds(), capacity: l.Limits()[0].Capacity}
	for range 40 {
		s.pass(drawPause(rng, spec.Period))
		now, cost := s.micros.Load(), 1+rng.Int64N(max(m.capacity>>rng.IntN(3), 1))
		what := fmt.Sprintf("%+v, cost %d at %d after %v: ", spec, cost, now, m.admitted)
		r := s.reserve(engine.NoDeadline, charge(l, cost))
		assert.Equal(s, what+"admitted", r.Outcome == engine.Allowed, cost <= m.room(now))
		if r.Outcome != engine.Allowed {
			retry := now + r.RetryAfter.Microseconds()
			assert.Equal(s, what+"fits just before the retry", cost <= m.room(retry-1), false)
			assert.Equal(s, what+"fits at the retry", cost <= m.room(retry), true)
			if rng.IntN(2) == 0 {
				s.pass(r.RetryAfter - us)
			}
			continue
		}
		if m.kind == algorithm.LeakyBucket {
			assert.Equal(s, what+"delay", r.Delay.Microseconds(), ceil(m.backlog(now)))
		}
		m.admitted = append(m.admitted, admission{now, cost})
		for _, a := range m.admitted {
			assert.Equal(s, what+"within the bound", m.sum(a.at, now) <= m.bound(now-a.at), true)
		}
		if it := r.Items[0]; m.kind != algorithm.LeakyBucket {
			next, reset := now+it.Next.Microseconds(), it.Reset.UnixMicro()
			assert.Equal(s, what+"remaining", it.Remaining, m.room(now))
			assert.Equal(s, what+"more comes at next", m.room(next-1) == it.Remaining && m.room(next) > it.Remaining, true)
			assert.Equal(s, what+"full at reset", m.room(reset-1) < m.capacity && m.room(reset) == m.capacity, true)
		}
	}
}

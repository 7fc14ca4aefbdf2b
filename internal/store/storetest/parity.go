package storetest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// reference is store.Decide over a map: what a store means, with no encoding.
type reference struct {
	now    func() time.Time
	states map[string]algorithm.State
}

func (r *reference) Apply(_ context.Context, op store.Op, maxWait int64, entries []store.Entry) error {
	name := func(e store.Entry) string { return fmt.Sprint(e.Limit.ID, e.Key) }
	cells := make([]store.Cell, len(entries))
	for i, e := range entries {
		cells[i].State = r.states[name(e)]
	}
	store.Decide(op, r.now().UnixMicro(), maxWait, 0, entries, cells)
	for i, e := range entries {
		if cells[i].Changed {
			r.states[name(e)] = cells[i].State
		}
	}
	return nil
}

func parityTests() map[string]func(*scene) {
	tests := map[string]func(*scene){}
	for _, kind := range rateKinds() {
		tests[kind.String()+" settles, changes and stacks like the reference"] = func(s *scene) {
			rng := rand.New(rand.NewPCG(2, uint64(kind)))
			for i, spec := range drawSpecs(rng, kind, 6) {
				s.at(0)
				s.followReference(rng, fmt.Sprint(i), spec)
			}
		}
	}
	return tests
}

// followReference makes the same calls to the store and to the reference.
func (s *scene) followReference(rng *rand.Rand, name string, spec algorithm.Spec) {
	lowered := spec
	lowered.N, lowered.Burst = max(spec.N/20, 1), 0
	if _, err := lowered.Compile(); err != nil {
		lowered = spec
	}
	extra := algorithm.Spec{N: spec.N, Period: spec.Period, Kind: algorithm.FixedWindow, Name: "extra"}
	var plans [2][]*engine.Limiter
	for side, backend := range []*engine.Backend{s.backend, engine.NewBackend(&reference{s.now, map[string]algorithm.State{}}, nil)} {
		for _, limits := range [][]algorithm.Spec{{spec}, {spec}, {spec, extra}, {lowered}} {
			plans[side] = append(plans[side], s.build(engine.Config{Name: name, Limits: limits, Backend: backend}))
		}
	}
	var open [2][]*engine.Reservation
	for turn := range 80 {
		s.pass(drawPause(rng, spec.Period) / 2)
		plan, action, pick := rng.IntN(len(plans[0])), rng.IntN(20), rng.IntN(4)
		cost := rng.Int64N(plans[0][plan].Limits()[0].Capacity>>rng.IntN(3) + 2)
		var seen [2]string
		for side := range plans {
			l, held := plans[side][plan], open[side]
			switch i := max(len(held)-1-pick, 0); {
			case action == 0:
				assert.NoError(s, l.Reset(s.Context(), "key"))
			case action == 1:
				_, err := engine.Record(s.Context(), charge(l, cost*int64(pick+1)))
				assert.NoError(s, err)
			case action < 8 && len(held) > 0:
				assert.NoError(s, held[i].Settle(s.Context(), charge(held[i].Items[0].Limiter, cost*int64(pick)/2)))
				open[side] = slices.Delete(held, i, i+1)
			default:
				r := s.reserve(spec.Period*time.Duration(pick)/2, charge(l, cost))
				open[side], seen[side] = append(held, r), figures(&r.Decision)
			}
			d, err := engine.Peek(s.Context(), charge(l, 1))
			assert.NoError(s, err)
			seen[side] += figures(&d)
		}
		assert.Equal(s, fmt.Sprintf("%+v, turn %d", spec, turn), seen[0], seen[1])
	}
}

func figures(d *engine.Decision) string {
	text := fmt.Sprintf("\noutcome %d, delay %v, degraded %v", d.Outcome, d.Delay, d.Degraded)
	for _, it := range d.Items {
		text += fmt.Sprintf("; %d left, retry %v, next %v, reset %d", it.Remaining, it.RetryAfter, it.Next, it.Reset.UnixMicro())
	}
	return text
}

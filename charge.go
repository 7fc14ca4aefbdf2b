package sluice

import (
	"context"

	"github.com/sluice/sluice/internal/engine"
)

// fewCharges is how many charges a call can have while they stay on the stack.
const fewCharges = 4

// A Charge is a cost to one key of one limiter.
type Charge struct {
	charge engine.Charge
}

// Charge describes a cost, for AllowAll, Reserve and Settle. It charges nothing
// itself. Each Charge takes one slot of a concurrency limit, whatever its cost.
func (l *Limiter) Charge(key string, cost int64) Charge {
	return Charge{engine.Charge{Limiter: (*engine.Limiter)(l), Key: key, Cost: engine.Flat(cost)}}
}

// AllowAll makes all of the charges if every limit admits them now, and
// otherwise none. Their limiters must all have the same store, or all have
// none. Charges to the same key of one limiter are summed.
func AllowAll(ctx context.Context, charges ...Charge) (Decision, error) {
	var space [fewCharges]engine.Charge
	d, err := engine.Allow(ctx, appendCharges(space[:0], charges)...)
	if err != nil {
		return Decision{Outcome: Unavailable}, err
	}
	return decisionOf(&d), nil
}

func appendCharges(to []engine.Charge, charges []Charge) []engine.Charge {
	for _, c := range charges {
		to = append(to, c.charge)
	}
	return to
}

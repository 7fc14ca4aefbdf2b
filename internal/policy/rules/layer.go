package rules

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/engine"
)

// Hit is a rule that limits the request.
type Hit struct {
	Rule *Rule
	Tier *Tier
	Key  string
}

// Layer is the rules that are decided together, in one engine call.
type Layer struct {
	// Hits and Charges are parallel.
	Hits     []Hit
	Charges  []engine.Charge
	Decision engine.Decision
	// Reservation is nil unless the layer has admitted the request in Spend
	// mode, and may have something to wait for or to settle.
	Reservation *engine.Reservation

	unsettled bool // as in Tier, for any of the hits
}

func (l *Layer) clear() {
	l.Hits, l.Charges, l.Reservation, l.unsettled = l.Hits[:0], l.Charges[:0], nil, false
	l.Decision = engine.Decision{Items: l.Decision.Items[:0]}
}

func (l *Layer) add(hit Hit, cost int64) {
	l.Hits, l.unsettled = append(l.Hits, hit), l.unsettled || hit.Tier.unsettled
	l.Charges = append(l.Charges, engine.Charge{Limiter: hit.Tier.Limiter, Key: hit.Key, Cost: engine.Requests(cost)})
}

func (l *Layer) settle(ctx context.Context, status int, actual []engine.Charge) {
	if l.Reservation == nil {
		return
	}
	for _, hit := range l.Hits {
		if count := hit.Rule.Config.Count; count != nil && status != 0 && !count.Counts(status) {
			actual = slices.DeleteFunc(slices.Clone(actual), func(a engine.Charge) bool { return a.Limiter == hit.Tier.Limiter })
			actual = append(actual, engine.Charge{Limiter: hit.Tier.Limiter, Key: hit.Key, Cost: engine.Flat(0)})
		}
	}
	_ = l.Reservation.Settle(ctx, actual...) // the store reports its own failures, and the charge stands
}

// summary copies what the layer decided, for another call to report.
func (l *Layer) summary() Layer {
	copied := Layer{Hits: slices.Clone(l.Hits), Charges: slices.Clone(l.Charges), Decision: l.Decision}
	copied.Decision.Items = slices.Clone(l.Decision.Items)
	return copied
}

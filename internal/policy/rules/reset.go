package rules

import (
	"context"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/identity"
)

// Reset makes a key fresh under a rule, whichever plan it was counted in.
func (g *Generation) Reset(ctx context.Context, ruleName string, key Key) *httpreply.Refusal {
	a := Admission{Generation: g}
	rule, stored, refusal := a.resolve(Named{Rule: ruleName, Key: key})
	if refusal != nil {
		return refusal
	}
	tiers := append(rule.tiersOf(a.Client.ID), rule.adjusted(rule.Tier(a.Client), stored))
	// Go on after a failure: each tier clears what this instance holds of its limits.
	for _, tier := range tiers {
		if tier.Limiter != nil && tier.Limiter.Reset(ctx, stored) != nil {
			refusal = storeDown()
		}
	}
	return refusal
}

// tiersOf returns every tier that may have counted a client. Without an id,
// that is every tier of the rule.
func (r *Rule) tiersOf(clientID string) []*Tier {
	tiers := slices.Collect(maps.Values(r.plans))
	tiers = append(tiers, r.fallback)
	if clientID == "" {
		return slices.AppendSeq(tiers, maps.Values(r.overrides))
	}
	return append(tiers, r.Tier(identity.Client{ID: clientID}))
}

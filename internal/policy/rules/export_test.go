package rules

import (
	"context"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/seen"
)

// Usage looks up a key as an operator does, and returns its limits and their plan.
func (g *Generation) Usage(ctx context.Context, rule string, key Key, plan string) ([]Usage, string, *httpreply.Refusal) {
	located, refusal := g.Locate(ctx, seen.NewTable(), Named{Rule: rule, Key: key, Plan: plan})
	if refusal != nil {
		return nil, "", refusal
	}
	standing, refusal := g.Standing(ctx, located)
	if refusal != nil {
		return nil, "", refusal
	}
	return standing.Limits, standing.Plan, nil
}

// ResetKey resets a key as an operator does.
func (g *Generation) ResetKey(ctx context.Context, rule string, key Key) *httpreply.Refusal {
	located, refusal := g.Locate(ctx, seen.NewTable(), Named{Rule: rule, Key: key})
	if refusal == nil {
		_, refusal = g.Reset(ctx, located)
	}
	return refusal
}

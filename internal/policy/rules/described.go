package rules

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/observe"
)

// Price is what a caller that has seen the request says that it costs.
type Price struct {
	// Requests is nil for each rule's own cost. A record of tokens alone costs
	// no request, since the check before it counted that.
	Requests *int64
	// Tokens is nil where they are not known: the request is then admitted
	// while a token is left.
	Tokens *Tokens
}

// Tokens are a model's tokens, before any weights.
type Tokens struct{ Input, Output int64 }

// SetPrice sets the cost of the charges, between Bind and Decide.
func (c *Call) SetPrice(p Price) {
	for i, hit := range c.Hits {
		cost := engine.Requests(hit.Rule.Config.Cost)
		if p.Requests != nil {
			cost = engine.Requests(*p.Requests)
		} else if p.Tokens != nil && c.Mode == Record {
			cost = engine.Requests(0)
		}
		switch options := hit.Rule.meter; {
		case options == nil:
		case p.Tokens == nil:
			cost = cost.WhileTokensLeft()
		default:
			used := llmapi.Usage{Input: min(p.Tokens.Input, algorithm.MaxCost), Output: min(p.Tokens.Output, algorithm.MaxCost)}
			input, output := options.Weigh(c.Request.Model, used)
			if cost = cost.WithTokens(input, output, 0); c.Mode == Record && c.Set.Sink != nil {
				c.Set.Sink.Finished(&observe.Record{Verdicts: []observe.Verdict{{Rule: hit.Rule.Name, Metered: true, Tokens: observe.Tokens{Input: used.Input, Output: used.Output}}}})
			}
		}
		c.Charges[i].Cost = cost
	}
}

// Counts reports whether the request meets an enforced limit of this unit.
func (c *Call) Counts(unit algorithm.Unit) bool {
	return slices.ContainsFunc(c.Hits, func(h Hit) bool {
		return !h.Rule.Config.Shadow && slices.ContainsFunc(h.Tier.Limits, func(s algorithm.Spec) bool { return s.Unit == unit })
	})
}

// Queues reports whether the request meets an enforced leaky bucket.
func (c *Call) Queues() bool {
	queues := func(h Hit) bool { return !h.Rule.Config.Shadow && h.Tier.uses(algorithm.LeakyBucket) }
	return slices.ContainsFunc(c.Hits, queues) || slices.ContainsFunc(c.Instance.Hits, queues)
}

// Absorb adds the charges of another bound call, for Decide to make all or none.
func (c *Call) Absorb(other *Call) {
	c.Hits, c.Charges = append(c.Hits, other.Hits...), append(c.Charges, other.Charges...)
	c.unsettled = c.unsettled || other.unsettled
}

// Hold waits for the turn of an admitted request that has no body to watch.
func (c *Call) Hold(ctx context.Context) *Problem {
	for _, l := range [...]*Layer{&c.Instance, &c.Layer} {
		if l.Decision.Delay > 0 && l.Reservation.Hold(ctx) != nil {
			return cancelled()
		}
	}
	return nil
}

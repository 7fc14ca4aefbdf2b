package rules

import (
	"context"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/llm/llmapi"
)

// A Cost is what a caller that has seen the request says that it costs.
type Cost struct {
	// Requests is nil for each rule's own cost. Tokens alone, after the fact,
	// cost no request, since the check before them counted that.
	Requests *int64
	// Tokens is nil where they are not known. The request is then admitted
	// while a token is left.
	Tokens *Tokens
	// Amount is for a caller that can send only one number. It stands for tokens
	// where the request meets a token limit, and otherwise for requests.
	Amount *int64
}

// Tokens are a model's tokens, before any weights.
type Tokens struct{ Input, Output int64 }

// statedTokens are tokens that a rule was charged after the fact.
type statedTokens struct {
	rule  string
	usage llmapi.Usage
}

// price sets the cost of the shared charges, which so far is each rule's own
// cost in requests.
func (a *Admission) price(ctx context.Context) {
	switch {
	case a.meter != nil:
		a.priceMetered(ctx)
	case a.Request.Cost != nil:
		stated := a.readAmount(*a.Request.Cost)
		for i, hit := range a.Shared.Hits {
			a.Shared.Charges[i].Cost = a.statedCost(hit.Rule, stated)
		}
	}
}

// readAmount turns Amount into requests or tokens. It is input, unless only
// output is limited.
func (a *Admission) readAmount(stated Cost) Cost {
	if stated.Amount == nil {
		return stated
	}
	amount := *stated.Amount
	limitsInput := a.Shared.enforces(func(limit algorithm.Spec) bool {
		return limit.Unit == algorithm.InputTokens || limit.Unit == algorithm.Tokens
	})
	limitsOutput := a.Shared.enforces(func(limit algorithm.Spec) bool { return limit.Unit == algorithm.OutputTokens })
	switch {
	case !limitsInput && !limitsOutput:
		return Cost{Requests: stated.Amount}
	case amount == 0 && a.Request.Mode == Spend:
		return Cost{} // admitted while a token is left
	case limitsInput:
		return Cost{Tokens: &Tokens{Input: amount}}
	}
	return Cost{Tokens: &Tokens{Output: amount}}
}

// statedCost is what a stated cost comes to under one rule.
func (a *Admission) statedCost(rule *Rule, stated Cost) engine.Cost {
	afterTheFact := a.Request.Mode == AfterTheFact
	requests := engine.Requests(rule.Config.Cost)
	switch {
	case stated.Requests != nil:
		requests = engine.Requests(*stated.Requests)
	case stated.Tokens != nil && afterTheFact:
		requests = engine.Requests(0)
	}
	if rule.meter == nil {
		return requests
	}
	if stated.Tokens == nil {
		return requests.WhileTokensLeft()
	}
	usage := llmapi.Usage{
		Input:  min(stated.Tokens.Input, algorithm.MaxCost),
		Output: min(stated.Tokens.Output, algorithm.MaxCost),
	}
	if afterTheFact {
		a.statedTokens = append(a.statedTokens, statedTokens{rule: rule.Name, usage: usage})
	}
	return rule.meter.Pricer.Of(a.Request.Model, usage).Spent(requests)
}

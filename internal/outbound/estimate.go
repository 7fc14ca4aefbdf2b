package outbound

import (
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/llm/price"
)

// pricerOf returns how a provider counts tokens against its own limits. Only
// Anthropic exempts those that it read from its prompt cache.
func pricerOf(api llmapi.API) price.Pricer {
	if api == llmapi.Messages {
		return price.Pricer{}
	}
	return price.Pricer{CachedWeight: 1}
}

// estimate returns the tokens that a call is expected to use.
func (p *Pacer) estimate(call *Call, account *account) price.Price {
	if call.llm == nil {
		return price.Price{}
	}
	usage := llmapi.Usage{
		Input:  int64(len(call.body) / 4),
		Output: call.llm.Output(llmapi.DefaultOutput),
	}
	// Tokenizing is slow, so the guess above stands unless some limit counts the input.
	if p.stated.hasTokens || account.limitsInput(call.llm.Model) {
		usage.Input = call.llm.Input()
	}
	return pricerOf(call.llm.API).Of(call.llm.Model, usage)
}

// learnedCost returns what one request with these tokens takes from learned limits.
func learnedCost(tokens price.Price) cost {
	return cost{
		algorithm.Requests:     1,
		algorithm.InputTokens:  float64(tokens.Input),
		algorithm.OutputTokens: float64(tokens.Output),
		algorithm.Tokens:       float64(tokens.Input + tokens.Output),
	}
}

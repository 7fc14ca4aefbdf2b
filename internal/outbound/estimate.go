package outbound

import (
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/llm/llmapi"
)

// An estimate is the tokens that a call is expected to use.
type estimate struct {
	isLLM  bool
	input  int64
	output int64
}

func (p *Pacer) estimate(call *Call, account *account) estimate {
	if call.llm == nil {
		return estimate{}
	}
	// Tokenizing is slow, so guess unless some limit counts the input.
	input := int64(len(call.body) / 4)
	if p.stated.hasTokens || account.limitsInput(call.llm.Model) {
		input = call.llm.Input()
	}
	return estimate{isLLM: true, input: input, output: call.llm.Output(llmapi.DefaultOutput)}
}

func (e estimate) statedCost() engine.Cost {
	if !e.isLLM {
		return engine.Requests(1)
	}
	return engine.Requests(1).WithTokens(e.input, 0, e.output)
}

func (e estimate) learnedCost() cost {
	return cost{
		algorithm.Requests:     1,
		algorithm.InputTokens:  float64(e.input),
		algorithm.OutputTokens: float64(e.output),
		algorithm.Tokens:       float64(e.input + e.output),
	}
}

// actualCost is what a provider counts against its limits for a call that it accepted.
func (e estimate) actualCost(api llmapi.API, usage llmapi.Usage) engine.Cost {
	if usage == (llmapi.Usage{}) { // the reply was closed unread
		usage.Input = e.input
	}
	if api != llmapi.Messages { // only Anthropic exempts cache reads
		usage.Input += usage.Cached
	}
	return engine.Requests(1).WithTokens(usage.Input, usage.Output, 0)
}

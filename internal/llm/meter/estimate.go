package meter

import (
	"context"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/llm/price"
)

const (
	// A body up to this size is tokenized in less time than a store answers.
	tinyBody = 1 << 10
	// The guess at an uncapped output takes at most this part of a limit, or a
	// small limit would admit a call only when it is untouched.
	guessShare = 4

	noLimit = math.MaxInt64
)

// A tokenCharge is a charge to a limiter that counts tokens.
type tokenCharge struct {
	index int // among the call's charges
	// requests is the charge before any tokens are added.
	requests engine.Charge
	options  *Options
	// costInHeader says that the reply states its cost in a header.
	costInHeader bool
	// background says that the reply will come before the output is made.
	background bool
	// maxInput is the smallest capacity among the limits that count input.
	maxInput int64
	// output is the request's cap, or a guess. It is weighted.
	output int64
}

// reservesPrompt reports whether the prompt has to be counted before the call.
func (t tokenCharge) reservesPrompt() bool {
	return !t.costInHeader && !t.options.After
}

// Price adds tokens to the charges, whose costs so far are requests. The
// options run parallel to them, and are nil for a charge that is not metered.
func (c *Call) Price(ctx context.Context, charges []engine.Charge, options []*Options) {
	for i, o := range options {
		if o != nil {
			c.addCharge(i, charges[i], o)
		}
	}
	switch {
	case !slices.ContainsFunc(c.charges, tokenCharge.reservesPrompt):
		c.setCosts(charges, 0, false)
	case len(c.data) > tinyBody && c.noPromptFits(ctx, charges):
		// The prompt's size now matters only to Retry-After, so it is not tokenized.
		c.setCosts(charges, c.request.RoughInput(), true)
	default:
		c.setCosts(charges, c.request.Input(), false)
	}
}

// noPromptFits reports whether even a prompt of one token would be refused.
func (c *Call) noPromptFits(ctx context.Context, charges []engine.Charge) bool {
	c.setCosts(charges, 1, true)
	decision, err := engine.Peek(ctx, charges...)
	return err == nil && decision.Outcome != engine.Allowed
}

func (c *Call) addCharge(index int, requests engine.Charge, o *Options) {
	maxInput, maxOutput := smallestCapacities(requests.Limiter)
	if maxInput == noLimit && maxOutput == noLimit {
		return
	}
	charge, readable := c.newCharge(o, maxOutput)
	if !readable {
		return
	}
	charge.index = index
	charge.requests = requests
	charge.maxInput = maxInput
	c.charges = append(c.charges, charge)
}

// Watch has Serve note the call's tokens even if no limit is charged for them.
// It must follow Price.
func (c *Call) Watch(options []*Options) {
	if len(c.charges) > 0 {
		return
	}
	for _, o := range options {
		if charge, readable := c.newCharge(o, noLimit); readable {
			c.watched = append(c.watched, charge)
		}
	}
}

// readers returns all for which the reply's tokens are read.
func (c *Call) readers() []tokenCharge {
	if len(c.charges) > 0 {
		return c.charges
	}
	return c.watched
}

// newCharge says how the options read this call's tokens, if they can.
func (c *Call) newCharge(o *Options, maxOutput int64) (charge tokenCharge, readable bool) {
	charge.options = o
	api := o.apiOf(c.endpoint)
	switch {
	case api == llmapi.Custom:
		charge.costInHeader = true
		charge.output = max(o.DefaultOutput, 1)
	case api == llmapi.None || c.request == nil:
		return charge, false
	default:
		charge.background = c.request.Background
		charge.output = c.expectedOutput(o, maxOutput)
	}
	return charge, true
}

// expectedOutput returns the weighted output to reserve under limits that hold
// at most capacity.
func (c *Call) expectedOutput(o *Options, capacity int64) int64 {
	if c.request.MaxOutput > 0 || o.DefaultOutput > 0 {
		stated := llmapi.Usage{Output: c.request.Output(o.DefaultOutput)}
		return o.Pricer.Of(c.Model, stated).Output
	}
	guess := llmapi.Usage{Output: c.request.Output(llmapi.DefaultOutput)}
	return min(o.Pricer.Of(c.Model, guess).Output, max(capacity/guessShare, 1))
}

// smallestCapacities looks at the limits that count input, and those that count output.
func smallestCapacities(limiter *engine.Limiter) (input, output int64) {
	input, output = noLimit, noLimit
	for _, limit := range limiter.Limits() {
		if limit.Unit == algorithm.InputTokens || limit.Unit == algorithm.Tokens {
			input = min(input, limit.Capacity)
		}
		if limit.Unit == algorithm.OutputTokens || limit.Unit == algorithm.Tokens {
			output = min(output, limit.Capacity)
		}
	}
	return input, output
}

// setCosts prices each token charge for a prompt of so many tokens. A prompt
// whose size is only guessed is never priced as too large to fit.
func (c *Call) setCosts(charges []engine.Charge, prompt int64, guessed bool) {
	for _, charge := range c.charges {
		if charge.options.After {
			charges[charge.index].Cost = charge.requests.Cost.WhileTokensLeft()
			continue
		}
		estimate := price.Price{Output: charge.output}
		if !charge.costInHeader {
			estimate.Input = charge.options.Pricer.Of(c.Model, llmapi.Usage{Input: prompt}).Input
		}
		if guessed {
			estimate.Input = min(estimate.Input, charge.maxInput)
		}
		charges[charge.index].Cost = estimate.Reserved(charge.requests.Cost)
	}
}

package meter

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/observe"
)

const (
	// A body up to this size is tokenized in less time than a store answers.
	tinyBody = 1 << 10
	// The guess at an uncapped output takes at most this part of a limit, or a
	// small limit would admit a call only when it is untouched.
	guessShare = 4
)

// A line is a charge that counts tokens.
type line struct {
	index   int // among the call's charges
	charge  engine.Charge
	options *Options
	custom  bool // the reply states the cost in a header
	// later is set when the reply will come before the output is made.
	later bool
	// inputRoom is the smallest capacity among the limits that count input.
	inputRoom int64
	output    int64 // the cap or the guess, weighted
	reserved  int64
}

// Price adds tokens to the charges, whose costs so far are requests. The
// options run parallel to them, and are nil for a charge that is not metered.
func (c *Call) Price(ctx context.Context, charges []engine.Charge, options []*Options) {
	for i, o := range options {
		if o != nil {
			c.addLine(i, charges[i], o)
		}
	}
	if !slices.ContainsFunc(c.lines, func(l line) bool { return !l.custom && !l.options.After }) {
		c.setCosts(charges, 0, false)
		return
	}
	if len(c.body.data) > tinyBody {
		c.setCosts(charges, 1, true)
		if d, err := engine.Peek(ctx, charges...); err == nil && d.Outcome != engine.Allowed {
			// No prompt fits, so this one's size matters only to Retry-After.
			c.setCosts(charges, c.request.RoughInput(), true)
			return
		}
	}
	c.setCosts(charges, c.request.Input(), false)
}

func (c *Call) addLine(index int, charge engine.Charge, o *Options) {
	api := o.apiOf(c.http)
	l := line{index: index, charge: charge, options: o, custom: api == llmapi.Custom}
	var outputRoom int64
	l.inputRoom, outputRoom = rooms(charge.Limiter)
	switch {
	case min(l.inputRoom, outputRoom) == unbounded:
		return
	case l.custom:
		l.output = max(o.DefaultOutput, 1)
	case api == llmapi.None || c.request == nil:
		return
	case c.request.MaxOutput > 0 || o.DefaultOutput > 0:
		_, l.output = o.Weigh(c.Model, llmapi.Usage{Output: c.request.Output(o.DefaultOutput)})
	default:
		_, l.output = o.Weigh(c.Model, llmapi.Usage{Output: c.request.Output(llmapi.DefaultOutput)})
		l.output = min(l.output, max(outputRoom/guessShare, 1))
	}
	l.later = !l.custom && c.request.Background
	c.lines = append(c.lines, l)
}

const unbounded = 1<<63 - 1

// rooms returns the smallest capacities among the limits that count input and output.
func rooms(limiter *engine.Limiter) (input, output int64) {
	input, output = unbounded, unbounded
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

// setCosts prices each line for a prompt. One whose size is only guessed is
// never priced as too large to fit.
func (c *Call) setCosts(charges []engine.Charge, prompt int64, guessed bool) {
	for i := range c.lines {
		l := &c.lines[i]
		if l.options.After {
			charges[l.index].Cost = l.charge.Cost.WhileTokensLeft()
			continue
		}
		var input int64
		if !l.custom {
			input, _ = l.options.Weigh(c.Model, llmapi.Usage{Input: prompt})
		}
		if guessed {
			input = min(input, l.inputRoom)
		}
		charges[l.index].Cost, l.reserved = l.charge.Cost.WithTokens(input, 0, l.output), input+l.output
	}
}

func (c *Call) readsHeader() bool {
	return slices.ContainsFunc(c.lines, func(l line) bool { return l.custom })
}

// actual returns the true cost of each line, once the reply has ended or the
// client has left.
func (c *Call) actual(out *reply, left bool, sink observe.Sink) []engine.Charge {
	usage, known := c.usage(out, left)
	cached := out.Header().Get("Sluice-Cache") == "hit"
	charges := make([]engine.Charge, len(c.lines))
	for i, l := range c.lines {
		used := usage
		input, output := l.options.Weigh(c.Model, usage)
		switch {
		case cached:
			used, input, output = llmapi.Usage{}, 0, 0
		case l.custom:
			var reported bool
			if output, reported = l.options.reportedCost(out.Header()); !reported && (left || out.succeeded()) {
				output = l.output
			}
			used, input = llmapi.Usage{Output: output}, 0
		case !known || l.later && out.succeeded() && output == 0:
			output = l.output
		}
		charges[i] = l.charge
		charges[i].Cost = l.charge.Cost.WithTokens(input, output, 0)
		if sink != nil {
			sink.Finished(&observe.Record{Verdicts: []observe.Verdict{{Rule: l.charge.Limiter.Name(), Metered: true, Tokens: observe.Tokens{Input: used.Input, Output: used.Output, Cached: used.Cached}}}})
		}
	}
	return charges
}

// usage returns what the reply shows was used, and whether it could be read.
func (c *Call) usage(out *reply, left bool) (usage llmapi.Usage, known bool) {
	if out.tally != nil {
		usage = out.tally.Usage(c.prompt)
	}
	switch {
	case out.tally != nil && out.tally.Began():
		return usage, true
	case out.opaque:
		return llmapi.Usage{Input: c.prompt}, false
	case left && c.body != nil && c.body.wasRead():
		// The provider has the prompt, and charges for it.
		return llmapi.Usage{Input: c.prompt}, true
	}
	return llmapi.Usage{}, true
}

package engine

import (
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// Charge is a cost to one key of one limiter.
type Charge struct {
	Limiter *Limiter
	Key     string
	Cost    Cost
}

// Cost is what a call takes from limits of each unit. A concurrency limit
// takes one slot whatever the amounts.
type Cost struct {
	requests, input, output, maxOutput int64
	tokens                             tokenMode
}

type tokenMode uint8

const (
	noTokens     tokenMode = iota // token limits play no part
	flat                          // every limit takes requests
	counted                       // input and output
	whileAnyLeft                  // one token has to fit, and none is taken
)

// Flat costs n of every limit, whatever its unit.
func Flat(n int64) Cost { return Cost{requests: n, tokens: flat} }

// Requests costs n of the request limits, and leaves token limits out of the
// call. A cost of 0 always fits.
func Requests(n int64) Cost { return Cost{requests: n} }

// WithTokens adds tokens. input and output have to fit. maxOutput is a further
// reserve for output that may come, and is cut to what each limit can hold, so
// it never makes a call too costly.
func (c Cost) WithTokens(input, output, maxOutput int64) Cost {
	return Cost{requests: c.requests, input: input, output: output, maxOutput: maxOutput, tokens: counted}
}

// WhileTokensLeft admits only while each token limit has a token left, and
// takes none. Settle charges what was used.
func (c Cost) WhileTokensLeft() Cost {
	return Cost{requests: c.requests, tokens: whileAnyLeft}
}

// Amounts returns the requests and the tokens that c asks for.
func (c Cost) Amounts() (requests, tokens int64) {
	return c.requests, c.input + c.output + c.maxOutput
}

// valid reports whether no amount is negative.
func (c Cost) valid() bool {
	return c.requests|c.input|c.output|c.maxOutput >= 0
}

// of is what c takes from l, what has to fit, and whether l plays a part.
func (c Cost) of(l *store.Limit) (cost, need int64, applies bool) {
	switch {
	case l.Kind == algorithm.Concurrent:
		return 1, 1, true
	case l.Unit == algorithm.Requests || c.tokens == flat:
		cost = min(c.requests, algorithm.MaxCost)
		return cost, cost, true
	case c.tokens == noTokens:
		return 0, 0, false
	case c.tokens == whileAnyLeft:
		return 0, 1, true
	}
	if l.Unit != algorithm.OutputTokens {
		cost = min(c.input, algorithm.MaxCost)
	}
	if l.Unit != algorithm.InputTokens {
		cost += min(c.output, algorithm.MaxCost)
		cost = min(cost, algorithm.MaxCost)
		room := max(l.Capacity-cost, 0)
		cost += min(c.maxOutput, room)
	}
	return cost, cost, true
}

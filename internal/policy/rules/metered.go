package rules

import (
	"net/http"
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/llm/meter"
	"github.com/sluice/sluice/internal/policy/config"
)

// meterOptions returns how a rule meters calls, or nil if it does not.
func meterOptions(rule *config.Rule) *meter.Options {
	llm := rule.LLM
	if llm == nil {
		return nil
	}
	o := &meter.Options{
		CostHeader: string(llm.CostHeader), After: llm.Accounting == "after", CachedWeight: llm.CachedWeight,
		DefaultOutput: llm.DefaultMaxTokens, StreamUsage: llm.StreamUsage, MaxBody: int64(llm.MaxBody), Shadow: rule.Shadow,
	}
	o.API, _ = llmapi.ParseAPI(llm.API) // the loader has checked the name, and none is None
	for _, w := range llm.Weights {
		o.Weights = append(o.Weights, meter.Weight(w))
	}
	return o
}

// metering returns the options of the rules that match, whatever the model.
func (c *Call) metering() (options []*meter.Options) {
	for _, i := range c.matched {
		if o := c.Set.Rules[i].meter; o != nil {
			options = append(options, o)
		}
	}
	return options
}

// dialect is the LLM API in whose shape the caller expects an error, or None.
func (c *Call) dialect() llmapi.API {
	if c.Request.HTTP == nil {
		return llmapi.None
	}
	enforced := slices.DeleteFunc(c.metering(), func(o *meter.Options) bool { return o.Shadow })
	return meter.APIOf(c.Request.HTTP, enforced...)
}

// serveMetered takes an identified request on from Bind, with its model and tokens.
func (c *Call) serveMetered(w http.ResponseWriter, r *http.Request, next http.Handler, buffers *meter.Buffers, queued *httpreply.Room) int {
	call, refusal := buffers.Open(r, c.metering()...)
	defer call.Close()
	if refusal != nil {
		return c.refuse(w, &Problem{Refusal: *refusal})
	}
	problem := c.bindMetered(call)
	if problem == nil {
		options := make([]*meter.Options, len(c.Hits))
		for i, hit := range c.Hits {
			options[i] = hit.Rule.meter
		}
		call.Price(r.Context(), c.Charges, options)
		r, problem = c.admit(r, queued)
	}
	if problem != nil {
		return c.refuse(w, problem)
	}
	return c.pass(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call.Serve(w, r, next, meter.Admission{
			Style: c.Set.Style, Decisions: []*engine.Decision{&c.Instance.Decision, &c.Decision}, Sink: c.Set.Sink,
			Settle: func(status int, actual []engine.Charge) { c.Finish(r.Context(), status, actual...) },
		})
	}))
}

// bindMetered lends the key parts the body that metering has read.
func (c *Call) bindMetered(call *meter.Call) *Problem {
	c.Request.Model = call.Model
	if body, taken := call.Body(); taken {
		c.body = keyBody{read: true, data: body}
		defer func() { c.body.data = nil }()
	}
	return c.Bind()
}

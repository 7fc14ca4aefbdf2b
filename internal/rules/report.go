package rules

import (
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/observe"
)

// report tells the observer of a request that met a limit. It runs once, when
// the instance rules have refused or the shared ones have decided.
func (c *Call) report() {
	if c.Set.Observer == nil || c.Mode != Spend || len(c.Hits)+len(c.Instance.Hits) == 0 {
		return
	}
	event := observe.Request{Outcome: observe.Allowed, Client: c.Client.ID, Took: time.Since(c.began), Queued: c.Delay()}
	if event.Client == "" {
		event.Client = c.Address()
	}
	if event.Queued > 0 {
		event.Outcome = observe.Delayed
	}
	for _, d := range []*engine.Decision{&c.Instance.Decision, &c.Decision} {
		if d.Outcome == engine.Allowed {
			continue
		}
		if event.Outcome, event.Queued = observe.Refused, 0; d.Outcome == engine.Unavailable {
			event.Outcome = observe.Unavailable
		}
		if binding := d.Binding(); binding != nil {
			event.Rule, event.Limit = binding.Limit.Scope, binding.Limit.Name
		}
	}
	c.Set.Observer.EmitRequest(event)
}

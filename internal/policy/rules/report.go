package rules

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/config"
)

// report tells the observer of a request that met a limit. It runs once, when
// the instance rules have refused or the shared ones have decided.
func (c *Call) report() {
	if c.Set.Sink == nil || c.Mode != Spend {
		return
	}
	last := &c.Layer
	if len(c.Hits) == 0 || c.Instance.Decision.Outcome != engine.Allowed {
		last = &c.Instance
	}
	if len(last.Hits) == 0 || last.Decision.Outcome != engine.Allowed && len(last.Decision.Items) == 0 {
		return // it met no limit, or its caller left before the store answered
	}
	event := observe.Record{Door: observe.Gateway, Client: c.Client.ID, Plan: c.Client.Plan, Deciding: time.Since(c.began)}
	if !c.Client.Known() {
		event.AddressKey, event.Plan = c.Address(), ""
	}
	if held := c.Instance.Decision.Delay; event.Deciding >= held {
		event.Deciding -= held
	}
	if last.Decision.Outcome == engine.Allowed {
		if event.Queued = c.Delay(); event.Queued > 0 {
			event.Outcome = observe.Delayed
		}
		c.reportAdmission(&c.Instance, &event)
		c.reportAdmission(&c.Layer, &event)
	} else {
		c.reportRefusal(last, &event)
	}
	c.Set.Sink.Decided(&event)
}

func (c *Call) reportAdmission(l *Layer, record *observe.Record) {
	for i, hit := range l.Hits {
		event := observe.Verdict{Rule: hit.Rule.Name, Plan: hit.Tier.Plan}
		if c.Request.HTTP != nil {
			_, event.Reserved = l.Charges[i].Cost.Amounts()
		}
		if it := l.objection(i); it != nil {
			event.Outcome, event.Limit = observe.ShadowRefused, it.Limit.Name
		} else if l.Decision.Delay > 0 && !hit.Rule.Config.Shadow && hit.Tier.uses(algorithm.LeakyBucket) {
			event.Outcome = observe.Delayed
		}
		record.Verdicts = append(record.Verdicts, event)
	}
}

// reportRefusal reports the rules that turned a request away, and notes in the
// request's event the one that binds.
func (c *Call) reportRefusal(l *Layer, request *observe.Record) {
	request.Outcome = turnedAway(l.Decision.Outcome)
	suspect := c.Client.Known() && l.withinPlan(c.Set.Policy.Store.Instances)
	var binding *engine.Item
	for i, hit := range l.Hits {
		it := l.objection(i)
		if it == nil || it.Shadow || turnedAway(it.Outcome) != request.Outcome {
			continue
		}
		request.Verdicts = append(request.Verdicts, observe.Verdict{
			Rule: hit.Rule.Name, Plan: hit.Tier.Plan, Outcome: request.Outcome,
			Limit: it.Limit.Name, Suspect: suspect,
		})
		if it.Binds(binding) {
			binding, request.Rule, request.Limit = it, hit.Rule.Name, it.Limit.Name
		}
	}
}

func turnedAway(outcome engine.Outcome) observe.Outcome {
	if outcome == engine.Unavailable {
		return observe.Unavailable
	}
	return observe.Refused
}

// objection returns the limit of a hit that objects most to the request, or nil.
func (l *Layer) objection(hit int) *engine.Item {
	var most *engine.Item
	for i := range l.Decision.Items {
		if it := &l.Decision.Items[i]; it.Charge == hit && it.Outcome != engine.Allowed && it.Binds(most) {
			most = it
		}
	}
	return most
}

// withinPlan reports whether a request was turned away although the longest of
// the client's own limits had room, or could not be judged for lack of the store.
func (l *Layer) withinPlan(instances int) bool {
	switch l.Decision.Outcome {
	case engine.Blocked, engine.TooCostly:
		return false // the policy means it
	case engine.Unavailable:
		return true
	}
	if l.Decision.Degraded && instances > 1 {
		return true // only this instance's share was spent
	}
	longest, spent := int64(-1), false
	for i := range l.Decision.Items {
		it := &l.Decision.Items[i]
		if it.Shadow || it.Limit.Period < longest || !l.Hits[it.Charge].countsClient() {
			continue
		}
		spent = it.Outcome != engine.Allowed || spent && it.Limit.Period == longest
		longest = it.Limit.Period
	}
	return !spent
}

// countsClient reports whether a hit is part of the client's own allowance, as
// opposed to one that it shares with strangers.
func (h Hit) countsClient() bool {
	return h.Tier.Plan != "" || h.Tier.Override || slices.ContainsFunc(h.Rule.Config.Key, func(part config.KeyPart) bool {
		return part.Name != "" || part.Kind == config.PartClient || part.Kind == config.PartUser || part.Kind == config.PartTenant
	})
}

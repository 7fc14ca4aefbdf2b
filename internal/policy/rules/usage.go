package rules

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
)

// Usage is where a key stands under one limit.
type Usage struct {
	Rule   string `json:"rule"`
	Name   string `json:"name"`
	Unit   string `json:"unit"`
	Limit  int64  `json:"limit"`
	Window string `json:"window"`
	// Remaining and Reset, in Unix seconds, are nil where they cannot be known.
	Remaining *int64 `json:"remaining,omitempty"`
	Reset     *int64 `json:"reset,omitempty"`
}

// Usage returns what is left of each limit of a rule for a key, and the plan
// whose limits those are. It takes its arguments as Named does.
func (s *Set) Usage(ctx context.Context, rule string, key Key, plan string) ([]Usage, string, *Problem) {
	var c Call
	if problem := c.Named(s, rule, key, plan, 0, Peek); problem != nil || len(c.Hits) == 0 {
		return []Usage{}, c.Client.Plan, problem
	}
	usage, degraded := measure(ctx, c.Hits)
	if degraded && usage[0].Remaining == nil {
		return nil, "", storeDown()
	}
	return usage, c.Hits[0].Tier.Plan, nil
}

// OwnUsage lists the limits that the caller is subject to on this host, for
// any path. It leaves out shadow and private rules.
func (c *Call) OwnUsage(ctx context.Context) []Usage {
	var hits []Hit
	for _, rule := range c.Set.Rules {
		tier := rule.Tier(c.Client)
		if rule.Config.Shadow || rule.Config.Private || tier.Limiter == nil ||
			rule.Exempts(c.Client, c.Request.Addr) || !rule.matcher.FitsHost(c.Request.Host) {
			continue
		}
		hit := Hit{Rule: rule, Tier: tier}
		if !slices.ContainsFunc(rule.Config.Key, variesByRequest) {
			hit.Key, _ = c.keyFor(rule) // without a key, the limit is listed without figures
		}
		hits = append(hits, hit)
	}
	usage, _ := measure(ctx, hits)
	return usage
}

// variesByRequest reports whether a part differs among one caller's requests.
func variesByRequest(part config.KeyPart) bool {
	switch part.Kind {
	case config.PartModel, config.PartMethod, config.PartPath, config.PartParam, config.PartQuery, config.PartJSON, config.PartForm:
		return true
	}
	return false
}

// measure reads the limits of hits in as few engine calls as it can.
func measure(ctx context.Context, hits []Hit) (usage []Usage, degraded bool) {
	usage = []Usage{}
	var charges []engine.Charge
	var starts []int // of each charge's limits in usage
	var queued bool
	flush := func() {
		d, err := engine.Peek(ctx, charges...)
		degraded = degraded || d.Degraded || err != nil
		for i := range d.Items {
			it := &d.Items[i]
			if u := usage[starts[it.Charge]:]; !it.Unknown {
				u := &u[slices.IndexFunc(u, func(u Usage) bool { return u.Name == it.Limit.Name })]
				u.Limit, u.Remaining = it.Limit.Capacity, &it.Remaining
				if it.Limit.N > 0 {
					u.Reset = new(httpreply.UnixCeil(it.Reset))
				}
			}
		}
		charges, starts, queued = charges[:0], starts[:0], false
	}
	for _, hit := range hits {
		limiter := hit.Tier.Limiter
		if hit.Key != "" {
			queues := hit.Tier.uses(algorithm.LeakyBucket)
			if n := len(charges); n > 0 && (queues && queued || n == engine.MaxCharges || charges[0].Limiter.Backend() != limiter.Backend()) {
				flush()
			}
			charges = append(charges, engine.Charge{Limiter: limiter, Key: hit.Key, Cost: engine.Flat(0)})
			starts, queued = append(starts, len(usage)), queued || queues
		}
		for _, l := range limiter.Limits() {
			usage = append(usage, Usage{Rule: hit.Rule.Name, Name: l.Name, Unit: l.Unit.String(), Limit: l.Capacity, Window: l.Window})
		}
	}
	flush()
	return usage, degraded
}

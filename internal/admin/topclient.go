package admin

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/sluice/sluice/internal/observe"
)

// A Client is one row of GET /v1/top. Its counts are never too high.
type Client struct {
	Client string `json:"client"`
	// Anonymous says that the caller was not recognised, so Client is its address.
	Anonymous bool   `json:"anonymous,omitempty"`
	Plan      string `json:"plan,omitempty"`
	Requests  int64  `json:"requests"`
	// Refused includes the requests that were turned away because the store failed.
	Refused int64 `json:"refused"`
	// WouldRefuse counts the refusals that shadow rules would have made.
	WouldRefuse int64 `json:"would_refuse,omitempty"`
	// Rule and Limit refused the client last. A failure of the store does not set them.
	Rule  string `json:"rule,omitempty"`
	Limit string `json:"limit,omitempty"`
	// Causes add up to Refused and WouldRefuse. The most frequent comes first.
	Causes []Cause `json:"causes,omitempty"`
}

// A Cause is one reason for which a client was refused, or would have been.
type Cause struct {
	// Outcome is "refused", "unavailable" or "shadow_refused".
	Outcome string `json:"outcome"`
	Rule    string `json:"rule"`
	// Limit is empty where the store failed.
	Limit string `json:"limit,omitempty"`
	Count int64  `json:"count"`
	// Address is that of the latest such request.
	Address netip.Addr `json:"address,omitzero"`
}

// count adds one request. The totals of its causes wait for sumCauses.
func (c *Client) count(r *observe.Record) {
	c.Requests++
	if c.Plan != r.Plan {
		c.Plan = clip(r.Plan)
	}
	switch r.Outcome {
	case observe.Refused:
		c.Rule = r.Rule
		c.Limit = r.Limit
		c.countCause(r.Outcome, r.Rule, r.Limit, r.Address)
	case observe.Unavailable:
		c.countCause(r.Outcome, r.Rule, "", r.Address)
	}
	for i := range r.Verdicts {
		verdict := &r.Verdicts[i]
		if verdict.Outcome == observe.ShadowRefused {
			c.countCause(verdict.Outcome, verdict.Rule, verdict.Limit, r.Address)
		}
	}
}

func (c *Client) countCause(outcome observe.Outcome, rule, limit string, address netip.Addr) {
	cause := c.cause(outcome.String(), rule, limit)
	cause.Count++
	cause.Address = address
}

// cause finds a cause, or adds it. The policy bounds how many there can be.
func (c *Client) cause(outcome, rule, limit string) *Cause {
	for i := range c.Causes {
		cause := &c.Causes[i]
		if cause.Outcome == outcome && cause.Rule == rule && cause.Limit == limit {
			return cause
		}
	}
	c.Causes = append(c.Causes, Cause{Outcome: outcome, Rule: rule, Limit: limit})
	return &c.Causes[len(c.Causes)-1]
}

// merge takes in a later account of the same client. combine makes one count of two.
func (c *Client) merge(later Client, combine func(a, b int64) int64) {
	c.Client = later.Client
	c.Anonymous = later.Anonymous
	c.Plan = later.Plan
	c.Requests = combine(c.Requests, later.Requests)
	if later.Rule != "" {
		c.Rule = later.Rule
		c.Limit = later.Limit
	}
	for _, added := range later.Causes {
		cause := c.cause(added.Outcome, added.Rule, added.Limit)
		cause.Count = combine(cause.Count, added.Count)
		cause.Address = added.Address
	}
}

// sumCauses sets the totals, and puts the causes in order.
func (c *Client) sumCauses() {
	for _, cause := range c.Causes {
		if cause.Outcome == observe.ShadowRefused.String() {
			c.WouldRefuse += cause.Count
		} else {
			c.Refused += cause.Count
		}
	}
	c.Requests = max(c.Requests, c.Refused)
	slices.SortStableFunc(c.Causes, func(a, b Cause) int { return cmp.Compare(b.Count, a.Count) })
}

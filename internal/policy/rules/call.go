package rules

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/identity"
	"github.com/sluice/sluice/internal/policy/match"
)

// Request describes a request, wherever it was seen.
type Request struct {
	Method, Host string
	// Path and Query are as they were sent, escapes and all.
	Path, Query string
	Header      http.Header
	// Addr is the client's address, and Peer that of whoever sent Header.
	Addr, Peer netip.Addr
	Model      string
	// Cost replaces the cost of every shared rule, unless it is 0.
	Cost int64
	// NoWait refuses a request that a leaky bucket would hold.
	NoWait bool
	// Client, if set, takes the place of identification.
	Client *identity.Client
	// HTTP is nil for a request that is only described. It then has no body.
	HTTP *http.Request
}

// Mode is what a call does to the limits.
type Mode uint8

// The modes.
const (
	Spend  Mode = iota // charge if everything fits
	Peek               // only say whether it would
	Record             // charge after the fact, into debt if need be; instance rules play no part
)

// Call is one request's way through a policy: Begin, Bind, Decide and, however
// those ended, Finish. The zero value is ready, and a Call may be used again,
// which overwrites its slices and the items of its decisions.
type Call struct {
	Set     *Set
	Request Request
	Mode    Mode
	Client  identity.Client
	// Skipped and Preflight requests are not identified and meet no shared rule.
	Skipped, Preflight bool
	// Instance holds the instance rules, and the embedded Layer all others.
	Instance Layer
	Layer

	progress
	matched []int // in Set.Rules; the model is not yet taken into account
	scratch []byte
}

// progress is what a call has worked out so far.
type progress struct {
	began               time.Time // zero without an observer
	screened            bool      // an outer handler applied the instance rules, and shows their headers
	target              match.Request
	body                keyBody
	address, addressKey string
	lastKey             string
}

// Run takes a request as far as its decision. It does not wait out Delay.
func (c *Call) Run(ctx context.Context, set *Set, r Request, mode Mode) *Problem {
	if problem := c.begin(ctx, set, &r, mode); problem != nil {
		return problem
	}
	if problem := c.Bind(); problem != nil {
		return problem
	}
	return c.Decide(ctx)
}

// Begin matches the request, applies the instance rules and identifies the client.
func (c *Call) Begin(ctx context.Context, set *Set, r Request, mode Mode) *Problem {
	return c.begin(ctx, set, &r, mode)
}

func (c *Call) begin(ctx context.Context, set *Set, r *Request, mode Mode) *Problem {
	if problem := c.open(set, r, mode); problem != nil {
		return problem
	}
	if problem := c.screen(ctx); problem != nil {
		return problem
	}
	return c.identify(ctx)
}

// reset starts c afresh, and keeps the memory of its slices.
func (c *Call) reset(set *Set, r *Request, mode Mode) {
	c.Set, c.Request, c.Mode, c.Client, c.Skipped, c.Preflight = set, *r, mode, identity.Client{}, false, false
	c.Instance.clear()
	c.clear()
	c.progress, c.matched = progress{}, c.matched[:0]
	if set != nil && set.Sink != nil {
		c.began = time.Now()
	}
}

func (c *Call) open(set *Set, r *Request, mode Mode) *Problem {
	c.reset(set, r, mode)
	path, err := match.ParsePath(r.Path)
	if err != nil {
		return problemf(http.StatusBadRequest, "INVALID_PATH", `The path has a "." or ".." segment. Send it resolved.`)
	}
	c.target = match.Request{Method: r.Method, Host: r.Host, Path: path, Header: r.Header, ModelPending: true}
	if c.Skipped = set.skip != nil && set.skip.All(&c.target); !c.Skipped {
		c.Preflight = r.isPreflight()
		c.matched = set.index.Find(c.matched, &c.target)
	}
	return nil
}

func (r *Request) isPreflight() bool {
	if r.Method != http.MethodOptions {
		return false
	}
	if r.HTTP != nil {
		return httpreply.IsPreflight(r.HTTP)
	}
	length := r.Header.Get("Content-Length")
	return (length == "" || length == "0") && r.Header.Get("Transfer-Encoding") == "" &&
		httpreply.IsPreflight(&http.Request{Method: r.Method, Header: r.Header})
}

// screen applies the instance rules.
func (c *Call) screen(ctx context.Context) *Problem {
	if c.Mode == Record {
		return nil
	}
	for _, i := range c.matched {
		if rule := c.Set.Rules[i]; rule.instance {
			if problem := c.bind(&c.Instance, rule, rule.Config.Cost); problem != nil {
				return problem
			}
		}
	}
	problem := c.decide(ctx, &c.Instance)
	if problem != nil {
		c.report()
	}
	return problem
}

func (c *Call) identify(ctx context.Context) *Problem {
	r := &c.Request
	if c.Skipped || c.Preflight {
		c.matched = c.matched[:0]
		return nil
	}
	if r.Client != nil {
		c.Client = *r.Client
		c.Client.Plan = cmp.Or(c.Client.Plan, c.Set.Policy.Clients.DefaultPlan)
		return nil
	}
	if c.Set.anonymous {
		c.Client.Plan = c.Set.Policy.Clients.DefaultPlan
		return nil
	}
	var err error
	c.Client, err = c.Set.Identity.Identify(ctx, identity.Request{Header: r.Header, RawQuery: r.Query, Peer: r.Peer, HTTP: r.HTTP})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, identity.ErrUnknown):
		return problemf(http.StatusUnauthorized, "UNAUTHORIZED", "A valid API key or token is required.")
	}
	return problemf(http.StatusServiceUnavailable, "AUTHENTICATION_UNAVAILABLE", "The API key or token cannot be checked right now. Retry shortly.")
}

// Matched returns the rules whose match selects the request, if its model fits.
func (c *Call) Matched() []*Rule {
	rules := make([]*Rule, len(c.matched))
	for n, i := range c.matched {
		rules[n] = c.Set.Rules[i]
	}
	return rules
}

// Metered reports whether a matched rule counts tokens or depends on the
// model. If so, Request.Model should be set before Bind.
func (c *Call) Metered() bool {
	for _, i := range c.matched {
		if c.Set.Rules[i].Config.LLM != nil {
			return true
		}
	}
	return false
}

// Bind turns the shared rules that match into Hits and Charges. A charge
// counts requests only: whoever knows the tokens adds them before Decide.
func (c *Call) Bind() *Problem {
	for _, i := range c.matched {
		rule := c.Set.Rules[i]
		if rule.instance || !c.FitsModel(rule) {
			continue
		}
		if problem := c.bind(&c.Layer, rule, c.Requests(rule)); problem != nil {
			return problem
		}
	}
	return nil
}

// FitsModel reports whether a matched rule still matches, given Request.Model.
func (c *Call) FitsModel(rule *Rule) bool {
	if rule.Config.LLM == nil {
		return true
	}
	target := c.target
	target.Model, target.ModelPending = c.Request.Model, false
	return rule.matcher.Any(&target)
}

// Requests is how many requests this one counts as under a shared rule.
func (c *Call) Requests(rule *Rule) int64 {
	if c.Request.Cost != 0 {
		return c.Request.Cost
	}
	return rule.Config.Cost
}

func (c *Call) bind(layer *Layer, rule *Rule, cost int64) *Problem {
	tier := rule.Tier(c.Client)
	if tier.Limiter == nil || rule.Exempts(c.Client, c.Request.Addr) {
		return nil
	}
	key, problem := c.keyFor(rule)
	switch {
	case problem == nil:
		layer.add(Hit{rule, tier, key}, cost)
	case !rule.Config.Shadow: // a shadow rule refuses nothing, not even a bad key
		return problem
	}
	return nil
}

// Decide puts Charges to the store, all or none.
func (c *Call) Decide(ctx context.Context) *Problem {
	problem := c.decide(ctx, &c.Layer)
	c.report()
	return problem
}

func (c *Call) decide(ctx context.Context, l *Layer) *Problem {
	if len(l.Charges) == 0 {
		return nil
	}
	var err error
	switch {
	case c.Mode == Peek:
		l.Decision, err = engine.PeekWithin(ctx, c.maxWait(ctx), l.Charges...)
	case c.Mode == Record:
		l.Decision, err = engine.Record(ctx, l.Charges...)
	case !l.unsettled:
		err = l.Decision.Allow(ctx, l.Charges...)
	default:
		var r *engine.Reservation
		if r, err = engine.Reserve(ctx, c.maxWait(ctx), l.Charges...); err == nil {
			if l.Decision = r.Decision; r.Outcome == engine.Allowed {
				l.Reservation = r
			}
		}
	}
	switch {
	case err != nil:
		l.Decision = engine.Decision{Outcome: engine.Unavailable}
		if ctx.Err() == nil {
			c.Set.log.Error("the rules that match a request cannot be applied together", "rule", l.Hits[0].Rule.Name, "error", err)
		}
	case l.Decision.Outcome == engine.Allowed:
		return nil
	}
	return &Problem{Refusal: c.Set.Style.Refusal(&l.Decision), Limited: true}
}

func (c *Call) maxWait(ctx context.Context) time.Duration {
	if c.Request.NoWait {
		return 0
	}
	return engine.MaxWait(ctx)
}

// Delay is how long an admitted request has to wait for its turn.
func (c *Call) Delay() time.Duration { return max(c.Instance.Decision.Delay, c.Decision.Delay) }

// Finish frees the request's slots, and gives back the charges of rules that
// do not count this status. A status of 0 is unknown, and counts. actual
// corrects the cost of other charges.
func (c *Call) Finish(ctx context.Context, status int, actual ...engine.Charge) {
	c.settle(ctx, status, actual)
	c.Instance.settle(ctx, status, nil)
}

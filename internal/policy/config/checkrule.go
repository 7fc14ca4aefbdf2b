package config

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/internal/algorithm"
)

const maxRules = 10_000

func (m *Match) check(d *decoder, n *yaml.Node) {
	// Left empty, these would widen the match to every request.
	for _, key := range []string{"methods", "paths", "hosts", "headers", "models"} {
		if value := d.child(n, key); value != nil && (isNull(value) || value.Kind != yaml.ScalarNode && len(value.Content) == 0) {
			d.errorf(value, "%s is empty; list at least one, or leave it out to match all", key)
		}
	}
	for i := range m.Except {
		d.checkException(items(d.at(n, "except"))[i], "except", &m.Except[i])
	}
}

// checkException refuses an exception that would swallow every request.
func (d *decoder) checkException(n *yaml.Node, key string, m *Match) {
	if n = resolve(n); n.Kind == yaml.MappingNode && len(n.Content) == 0 && reflect.ValueOf(*m).IsZero() {
		d.errorf(n, "%s is empty, and so would take every request; write {paths: [...]}, or leave it out", key)
	}
}

func (l *LLM) check(d *decoder, n *yaml.Node) {
	if l.API == "custom" && !d.has(n, "cost_header") {
		d.errorf(d.at(n, "api"), "a custom API has to report what it used; set llm.cost_header")
	}
	if d.has(n, "cost_header") {
		if l.API != "" && l.API != "custom" {
			d.errorf(d.at(n, "api"), "%s reports its usage in the body; remove cost_header, or write api: custom", l.API)
		}
		l.API = "custom"
	}
}

func (r *Rule) check(d *decoder, n *yaml.Node) {
	r.At = d.position(n)
	d.checkName(n, "name", r.Name)
	switch hasLimits, hasPlans := d.has(n, "limits"), d.has(n, "plans"); {
	case hasLimits && hasPlans:
		d.errorf(d.at(n, "limits"), "rule %q has both limits and plans; move these limits into each plan, or into a rule of their own", r.Name)
	case !hasLimits && !hasPlans:
		d.errorf(n, "rule %q needs \"limits\" or \"plans\", such as limits: [100/m]", r.Name)
	}
	if len(r.Key) == 0 {
		d.errorf(d.at(n, "key"), "key is empty; write a part such as ip, or global for one count shared by all")
	}
	seen := make(map[KeyPart]bool)
	for _, part := range r.Key {
		if part.Kind != "" && seen[part] {
			d.errorf(d.at(n, "key"), "key has %s twice; keep one", part)
		}
		seen[part] = true
	}
	countsTokens := slices.ContainsFunc(r.AllLimits(), func(s algorithm.Spec) bool { return s.Unit != algorithm.Requests })
	countsOutput := func(s algorithm.Spec) bool { return s.Unit == algorithm.Tokens || s.Unit == algorithm.OutputTokens }
	if r.LLM != nil && r.LLM.CostHeader != "" && !slices.ContainsFunc(r.AllLimits(), countsOutput) {
		d.errorf(d.at(n, "llm"), "no limit of rule %q counts the reported cost; add one such as {rate: 1000/m, unit: tokens}", r.Name)
	}
	if r.LLM == nil && (countsTokens || r.Match.UsesModel() || r.keyedBy(PartModel)) {
		r.LLM = new(LLM)
		d.defaults(reflect.ValueOf(r.LLM).Elem())
	}
	r.checkRenews(d, n)
	if r.Scope == ScopeInstance {
		r.checkInstance(d, n)
	}
}

func (r *Rule) keyedBy(kinds ...PartKind) bool {
	return slices.ContainsFunc(r.Key, func(part KeyPart) bool { return slices.Contains(kinds, part.Kind) })
}

func (r *Rule) checkInstance(d *decoder, n *yaml.Node) {
	for _, use := range []struct {
		uses      bool
		key, what string
	}{
		{r.keyedBy(PartClient, PartTenant, PartUser), "key", "be keyed by client, tenant or user"},
		{r.keyedBy(PartJSON, PartForm), "key", "be keyed by the body"},
		{len(r.Plans) > 0, "plans", "have plans"},
		{len(r.Overrides) > 0, "overrides", "have overrides"},
		{len(r.Exempt.Clients) > 0, "exempt", "exempt a client by id"},
		{r.LLM != nil, "llm", "see models or tokens"},
	} {
		if use.uses {
			d.errorf(d.at(n, use.key), "instance rule %q runs before the client is identified or the body read, so it cannot %s; drop scope: instance", r.Name, use.what)
		}
	}
}

func (p *Policy) checkRules(d *decoder, n *yaml.Node) {
	if len(p.Rules) > maxRules {
		d.errorf(n, "there are %d rules; write at most %d", len(p.Rules), maxRules)
		return
	}
	named := make(map[string]*Rule)
	var withPlans []*Rule
	for i := range p.Rules {
		r := &p.Rules[i]
		r.OnFailure = cmp.Or(r.OnFailure, p.Store.OnFailure)
		if first := named[r.Name]; first != nil && r.Name != "" {
			d.errorf(d.at(items(n)[i], "name"), "a rule named %q is already on line %d; give each rule its own name", r.Name, first.At.Line)
		}
		named[r.Name] = r
		if len(r.Plans) > 0 {
			withPlans = append(withPlans, r)
			p.checkDefaultPlan(d, d.at(items(n)[i], "plans"), r)
		}
	}
	p.checkListedPlans(d, withPlans)
	p.checkBillingDays(d)
	p.checkQueues(d)
}

// hasOpenPlans reports whether a client can arrive with a plan that the policy does not name.
func (p *Policy) hasOpenPlans(d *decoder) bool {
	return d.OwnIdentity || p.Clients.Lookup != nil || p.Clients.JWT != nil || p.Clients.Headers != nil
}

func (p *Policy) checkDefaultPlan(d *decoder, n *yaml.Node, r *Rule) {
	plan := p.Clients.DefaultPlan
	// With no list either, the clients can only come from a Go program's function.
	isReached := p.Clients.Unknown != UnknownReject || p.hasOpenPlans(d) || !p.Clients.Configured()
	if _, ok := r.Plans.Find(plan); !ok && isReached && plan != "" {
		d.errorf(n, "rule %q does not list the default plan %q; add it, or set clients.default_plan to a plan that it lists", r.Name, plan)
	}
}

// checkListedPlans reports the first client of each plan that a rule would apply to and does not list.
func (p *Policy) checkListedPlans(d *decoder, rules []*Rule) {
	lacking := make(map[string][]*Rule) // by plan
	for _, entry := range d.listed {
		plan, id := cmp.Or(entry.account.Plan, p.Clients.DefaultPlan), entry.account.ID
		without, ok := lacking[plan]
		if !ok {
			without = slices.DeleteFunc(slices.Clone(rules), func(r *Rule) bool {
				_, ok := r.Plans.Find(plan)
				return ok
			})
		}
		lacking[plan] = slices.DeleteFunc(without, func(r *Rule) bool {
			if _, ok := r.Overrides[id]; ok || slices.Contains(r.Exempt.Clients, id) {
				return false
			}
			if meant, ok := nearest(plan, planNames(r)); ok {
				d.report(entry.at, "client %q has plan %q, which rule %q does not list; did you mean %q?", id, plan, r.Name, meant)
			} else {
				d.report(entry.at, "client %q has plan %q, which rule %q does not list; add it to the rule's plans", id, plan, r.Name)
			}
			return true
		})
		if len(d.problems) > maxProblems {
			return
		}
	}
}

// planNames lists the plans of some rules, sorted.
func planNames(rules ...*Rule) []string {
	names := make(map[string]bool)
	for _, r := range rules {
		for _, plan := range r.Plans {
			names[plan.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// checkQueues refuses two leaky buckets that one request would have to queue for.
func (p *Policy) checkQueues(d *decoder) {
	var queued []*Rule
	for i := range p.Rules {
		r := &p.Rules[i]
		if r.Shadow || len(queued) > maxCompared || !slices.ContainsFunc(r.AllLimits(), isQueue) {
			continue
		}
		for _, other := range queued {
			if other.Scope == r.Scope && r.Match.overlaps(&other.Match) && shareQueuedPlan(r, other) {
				d.report(r.At, "rules %q and %q can match the same request and both have a leaky bucket, but a request can queue for only one; add an except, or change an algorithm", other.Name, r.Name)
			}
		}
		queued = append(queued, r)
	}
}

func isQueue(s algorithm.Spec) bool { return s.Kind == algorithm.LeakyBucket }

func shareQueuedPlan(a, b *Rule) bool {
	return slices.ContainsFunc(append(planNames(a, b), ""), func(plan string) bool {
		return slices.ContainsFunc(a.limitsOf(plan), isQueue) && slices.ContainsFunc(b.limitsOf(plan), isQueue)
	})
}

// limitsOf returns the limits that the rule states for a plan.
func (r *Rule) limitsOf(plan string) Limits {
	if limits, ok := r.Plans.Find(plan); ok {
		return limits
	}
	return r.Limits
}

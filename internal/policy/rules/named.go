package rules

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/identity"
	"github.com/sluice/sluice/internal/policy/match"
)

// Key is a key as an API names it: a value for each of a rule's parts, by the
// part's name. The name "" stands for the only part of a rule that has one.
type Key map[string]string

// Named takes the place of Begin and Bind for a caller that names the rule and
// key itself. An empty plan is that of the listed client, or the default plan.
// A cost of 0 is the rule's.
func (c *Call) Named(set *Set, ruleName string, key Key, plan string, cost int64, mode Mode) *Problem {
	c.reset(set, &Request{Cost: cost}, mode)
	rule, stored, problem := c.resolve(ruleName, key, plan)
	if problem != nil {
		return problem
	}
	if tier := rule.Tier(c.Client); tier.Limiter != nil && !rule.Exempts(c.Client, c.Request.Addr) {
		c.add(Hit{rule, tier, stored}, c.Requests(rule))
	}
	return nil
}

// resolve returns the key that a request with these parts is counted under,
// and notes what they tell of the client.
func (c *Call) resolve(ruleName string, key Key, plan string) (*Rule, string, *Problem) {
	rule := c.Set.Rule(ruleName)
	if rule == nil {
		return nil, "", problemf(http.StatusNotFound, "UNKNOWN_RULE", "The policy has no rule %.80q.", ruleName)
	}
	if plan != "" && !c.Set.hasPlan(plan) {
		return nil, "", problemf(http.StatusBadRequest, "UNKNOWN_PLAN", "The policy has no plan %.80q.", plan)
	}
	parts := rule.Config.Key
	values, problem := key.values(rule)
	if address := key[string(config.PartIP)]; address != "" && len(key) == 1 && len(parts) == 1 && parts[0].Name != "" {
		// This is how a request that lacks the header or field is counted.
		parts, values, problem = []config.KeyPart{{Kind: config.PartIP}}, []string{address}, nil
	}
	if problem != nil {
		return nil, "", problem
	}
	stored := c.scratch[:0]
	for i, part := range parts {
		kind, value := part.Kind, normalize(part.Kind, values[i])
		switch kind {
		case config.PartGlobal:
			value = ""
		case config.PartModel:
			c.Request.Model = values[i]
		case config.PartPath:
			if path, err := match.ParsePath(value); err == nil {
				value = path.String()
			}
		case config.PartIP, config.PartClient, config.PartUser, config.PartTenant:
			if addr, ok := parseAddress(value); ok {
				c.Request.Addr, c.address = addr, ""
				kind, value = config.PartIP, c.Address()
			} else if kind == config.PartIP {
				return nil, "", invalidKey("Rule %q counts by address, and %.80q is not one.", rule.Name, value)
			} else {
				c.adopt(accountName{kind, value})
			}
		}
		stored = appendPart(stored, kind, value)
	}
	if c.scratch = stored; plan != "" {
		c.Client.Plan = plan
	}
	return rule, string(stored), nil
}

// values puts the key in the order of the rule's parts.
func (k Key) values(rule *Rule) ([]string, *Problem) {
	parts := rule.Config.Key
	values := make([]string, len(parts))
	for name, value := range k {
		var part config.KeyPart
		i := 0
		if name != "" || len(parts) > 1 || len(k) > 1 {
			if i = -1; part.UnmarshalText([]byte(name)) == nil {
				i = slices.Index(parts, part)
			}
		}
		if i < 0 || values[i] != "" {
			return nil, wrongParts(rule)
		}
		values[i] = value
	}
	for i, value := range values {
		if strings.TrimSpace(value) == "" && parts[i].Kind != config.PartGlobal {
			return nil, wrongParts(rule)
		}
	}
	return values, nil
}

func wrongParts(rule *Rule) *Problem {
	parts := rule.Config.Key
	if len(parts) == 1 {
		return invalidKey("The key of rule %q is one string: the %s.", rule.Name, parts[0])
	}
	names := make([]string, len(parts))
	for i, part := range parts {
		names[i] = part.String()
	}
	return invalidKey("The key of rule %q is an object with exactly these parts: %s.", rule.Name, strings.Join(names, ", "))
}

func invalidKey(format string, args ...any) *Problem {
	return problemf(http.StatusBadRequest, "INVALID_KEY", format, args...)
}

// parseAddress also reads the /64 that an IPv6 client is reported as.
func parseAddress(s string) (netip.Addr, bool) {
	if !strings.ContainsAny(s, ".:") {
		return netip.Addr{}, false
	}
	if prefix, err := netip.ParsePrefix(s); err == nil {
		return prefix.Addr(), prefix.Addr().Is6() && prefix.Bits() == 64
	}
	addr, err := clientip.ParseAddr(s)
	return addr, err == nil
}

// accountName is a client's id, a user or a tenant.
type accountName struct {
	kind config.PartKind
	name string
}

func (c *Call) adopt(name accountName) {
	if name.kind == config.PartClient {
		c.Client.ID = name.name
	}
	if account := c.Set.accounts()[name]; account != nil && (c.Client.Plan == "" || name.kind == config.PartClient) {
		c.Client.Plan = account.Plan
	}
}

// indexAccounts gives a user or tenant the account with the lowest id, so that
// every instance picks the same.
func indexAccounts(listed map[config.Digest]*config.Account) map[accountName]*config.Account {
	index := make(map[accountName]*config.Account, len(listed))
	for account := range maps.Values(listed) {
		for _, name := range [...]accountName{{config.PartClient, account.ID}, {config.PartUser, account.User}, {config.PartTenant, account.Tenant}} {
			if other := index[name]; name.name != "" && (other == nil || account.ID < other.ID) {
				index[name] = account
			}
		}
	}
	return index
}

func (s *Set) hasPlan(plan string) bool {
	return plan == s.Policy.Clients.DefaultPlan || slices.ContainsFunc(s.Rules, func(r *Rule) bool { return r.plans[plan] != nil })
}

// Reset makes a key fresh under a rule, whichever plan it was counted in.
func (s *Set) Reset(ctx context.Context, ruleName string, key Key) *Problem {
	c := Call{Set: s}
	rule, stored, problem := c.resolve(ruleName, key, "")
	if problem != nil {
		return problem
	}
	tiers := append(slices.Collect(maps.Values(rule.plans)), rule.Tier(identity.Client{ID: c.Client.ID}))
	if c.Client.ID == "" { // any client may have been counted under this key
		tiers = slices.AppendSeq(tiers, maps.Values(rule.overrides))
	}
	for _, tier := range append(tiers, rule.fallback) {
		if tier.Limiter != nil && tier.Limiter.Reset(ctx, stored) != nil {
			return storeDown()
		}
	}
	return nil
}

// UnmarshalJSON reads a key that is a string, or an object of its parts.
func (k *Key) UnmarshalJSON(data []byte) error {
	var whole string
	if json.Unmarshal(data, &whole) == nil {
		*k = Key{"": whole}
		return nil
	}
	if json.Unmarshal(data, (*map[string]string)(k)) != nil {
		return errors.New(`"key" must be a string, or an object of strings`)
	}
	return nil
}

package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/policy/config"
)

// Comparison is the outcome of the policy with one algorithm for its limits.
type Comparison struct {
	Totals
	Algorithm string `json:"algorithm"`
}

// variant is a policy to try.
type variant struct {
	policy *config.Policy
	kind   algorithm.Kind
	caveat string
}

func variantsOf(p *config.Policy) []variant {
	var variants []variant
	for kind := algorithm.TokenBucket; kind <= algorithm.LeakyBucket; kind++ {
		variants = append(variants, variantOf(p, kind))
	}
	return variants
}

// variantOf gives kind to every limit that can have it. A request queues in only
// one leaky bucket, so that goes to the shortest limit of rules that cannot meet.
func variantOf(p *config.Policy, kind algorithm.Kind) variant {
	copied := *p
	copied.Rules = slices.Clone(p.Rules)
	var kept []string
	var queued []*config.Rule
	for i := range copied.Rules {
		rule := &copied.Rules[i]
		mayQueue := !slices.ContainsFunc(queued, func(other *config.Rule) bool { return mayMeet(rule, other) })
		if mayQueue {
			queued = append(queued, rule)
		}
		editLimits(rule, func(limits config.Limits) {
			shortest := shortestRate(limits)
			for i, spec := range limits {
				if spec.Unit != algorithm.Requests || isConcurrent(spec) || spec.Calendar == algorithm.Month {
					continue
				}
				changed := withKind(spec, kind)
				if _, err := changed.Compile(); err != nil || kind == algorithm.LeakyBucket && (!mayQueue || i != shortest) {
					if changed = spec; spec.Kind == algorithm.LeakyBucket {
						changed = withKind(spec, algorithm.TokenBucket)
					}
					kept = append(kept, fmt.Sprintf("%s in rule %q is %s", spec, rule.Name, changed.Algorithm()))
				}
				limits[i] = changed
			}
		})
	}
	v := variant{policy: &copied, kind: kind}
	if len(kept) > 0 {
		slices.Sort(kept)
		v.caveat = fmt.Sprintf("Not every limit can be %s. In that row, %s.", kind, strings.Join(slices.Compact(kept), ", "))
	}
	return v
}

// mayMeet reports whether two rules could be enforced in one call. It errs towards yes.
func mayMeet(a, b *config.Rule) bool {
	if a.Scope != b.Scope || a.Shadow || b.Shadow {
		return false
	}
	stem := func(path config.PathPattern) string {
		plain := strings.ToLower(string(path)) + "*"
		return strings.TrimRight(plain[:strings.IndexAny(plain, "*{%")], "/")
	}
	for _, p := range a.Match.Paths {
		for _, q := range b.Match.Paths {
			if strings.HasPrefix(stem(p), stem(q)) || strings.HasPrefix(stem(q), stem(p)) {
				return true
			}
		}
	}
	return len(a.Match.Paths) == 0 || len(b.Match.Paths) == 0
}

// editLimits calls edit on a copy of each list of limits in the rule.
func editLimits(rule *config.Rule, edit func(config.Limits)) {
	edited := func(limits config.Limits) config.Limits {
		limits = slices.Clone(limits)
		edit(limits)
		return limits
	}
	rule.Limits, rule.Plans, rule.Overrides = edited(rule.Limits), slices.Clone(rule.Plans), maps.Clone(rule.Overrides)
	for i := range rule.Plans {
		rule.Plans[i].Limits = edited(rule.Plans[i].Limits)
	}
	for id, limits := range rule.Overrides {
		rule.Overrides[id] = edited(limits)
	}
}

func shortestRate(limits config.Limits) int {
	shortest := -1
	for i, spec := range limits {
		if spec.Unit == algorithm.Requests && spec.Period > 0 && (shortest < 0 || spec.Period < limits[shortest].Period) {
			shortest = i
		}
	}
	return shortest
}

// withKind drops the settings that kind does not have.
func withKind(spec algorithm.Spec, kind algorithm.Kind) algorithm.Spec {
	spec.Kind = kind
	if kind != algorithm.TokenBucket && kind != algorithm.GCRA {
		spec.Burst = 0
	}
	if kind != algorithm.LeakyBucket {
		spec.Queue = nil
	}
	if kind != algorithm.FixedWindow {
		spec.Location = nil
	}
	return spec
}

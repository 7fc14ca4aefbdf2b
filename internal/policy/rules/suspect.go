package rules

import (
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/policy/config"
)

// withinPlan reports whether a request was turned away although the longest of
// the client's own limits had room, or could not be judged without the store.
// Such a refusal is a suspected false positive.
func (s *Stage) withinPlan() bool {
	switch s.Decision.Outcome {
	case engine.Blocked, engine.TooCostly:
		return false // the policy asks for this refusal
	case engine.Unavailable:
		return true
	}
	if s.Decision.Degraded && s.Hits[0].Tier.Limiter.Instances() > 1 {
		return true // only this instance's share was spent
	}

	longest := int64(-1)
	longestIsSpent := false
	for i := range s.Decision.Items {
		it := &s.Decision.Items[i]
		if it.Shadow || !s.Hits[it.Charge].countsClient() {
			continue
		}
		spent := it.Outcome != engine.Allowed
		switch {
		case it.Limit.Period > longest:
			longest = it.Limit.Period
			longestIsSpent = spent
		case it.Limit.Period == longest && spent:
			longestIsSpent = true
		}
	}
	return !longestIsSpent
}

// countsClient reports whether a hit is part of the client's own allowance, and
// not one that it shares with strangers.
func (h Hit) countsClient() bool {
	if h.Tier.Plan != "" || h.Tier.Override {
		return true
	}
	return slices.ContainsFunc(h.Rule.Config.Key, func(part config.KeyPart) bool {
		return part.MayBeSecret() || namesAccount(part.Kind)
	})
}

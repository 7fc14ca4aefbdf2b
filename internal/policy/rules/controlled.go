package rules

import (
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/controls"
)

// maxAdjustedTiers is how many tiers are kept for one key. Clients of several
// plans may share a key, and each reload makes new tiers.
const maxAdjustedTiers = 8

// An adjustedTier is a tier of the policy with one key's controls applied.
type adjustedTier struct {
	policy, inForce *Tier
	until           int64 // Unix seconds
}

func (t *adjustedTier) isCurrent() bool {
	return t.until == controls.Forever || time.Now().Unix() < t.until
}

// checkAddress refuses a caller in a blocked range. What has already happened
// is charged all the same.
func (a *Admission) checkAddress() *httpreply.Refusal {
	if a.Generation.controls.BlocksAddress(a.Request.Addr) && a.Request.Mode != AfterTheFact {
		return blocked()
	}
	return nil
}

// checkClient refuses a client that is blocked, or whose tenant is.
func (a *Admission) checkClient() *httpreply.Refusal {
	if a.Generation.controls.BlocksClient(a.Client.ID, a.Client.Tenant) && a.Request.Mode != AfterTheFact {
		return blocked()
	}
	return nil
}

func blocked() *httpreply.Refusal {
	return &httpreply.Refusal{Status: http.StatusForbidden, Code: "BLOCKED", Message: "This caller has been blocked."}
}

// adjusted returns the tier with the key's overrides and grants applied.
func (r *Rule) adjusted(tier *Tier, key string) *Tier {
	if r.controls.IsEmpty() {
		return tier
	}
	adjustment := r.controls.Find(r.counted(key))
	if adjustment == nil {
		return tier
	}
	known, _ := adjustment.Cache.Load().([]adjustedTier)
	for i := range known {
		if known[i].policy == tier && known[i].isCurrent() {
			return known[i].inForce
		}
	}

	limits, until := adjustment.Limits(tier.Limits, time.Now())
	inForce, err := r.withLimits(tier, limits)
	if err != nil {
		// The limits were checked when the control was made, but the policy has changed since.
		r.generation.log.Warn("a control does not fit its rule any more, and has no effect", "rule", r.Name, "error", err)
		inForce = tier
	}
	known = known[:min(len(known), maxAdjustedTiers-1)]
	adjustment.Cache.Store(append([]adjustedTier{{tier, inForce, until}}, known...))
	return inForce
}

// counted returns a key as controls hold it: a digest, if it may have a credential in it.
func (r *Rule) counted(key string) string {
	if slices.ContainsFunc(r.Config.Key, config.KeyPart.MayBeSecret) {
		return r.generation.controls.Digest(key)
	}
	return key
}

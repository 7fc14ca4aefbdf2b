package rules

import (
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/policy/config"
)

// A tier that renews on billing days has a copy for each day. The copies count
// in the same states, and a state holds the end of its window. So a client whose
// day changes keeps its usage until that end, and a lookup needs no day at all.

// tiersByDay makes each day's copy when it is first needed.
type tiersByDay [algorithm.MaxBillingDay + 1]func() *Tier

// addBillingDays lets a tier follow its clients' billing days, if its limits do.
func (r *Rule) addBillingDays(tier *Tier) {
	if !tier.Limits.FollowBillingDay() {
		return
	}
	tier.byDay = new(tiersByDay)
	for day := 2; day <= algorithm.MaxBillingDay; day++ {
		tier.byDay[day] = sync.OnceValue(func() *Tier { return r.copyForDay(tier, day) })
	}
}

func (r *Rule) copyForDay(stated *Tier, day int) *Tier {
	tier := *stated
	tier.stated = stated
	tier.Limits = slices.Clone(stated.Limits)
	for i := range tier.Limits {
		if tier.Limits[i].RenewsOnBillingDay {
			tier.Limits[i].BillingDay = day
		}
	}
	tier.Limiter, _ = r.newLimiter(tier.Limits) // it differs from a valid limiter only by a valid day
	return &tier
}

// onBillingDay returns the tier for a client with this day.
func (t *Tier) onBillingDay(day config.BillingDay) *Tier {
	if t.byDay == nil || day <= 1 {
		return t
	}
	return t.byDay[day]()
}

// Stated returns the tier as the policy states it, whatever the billing day.
func (t *Tier) Stated() *Tier {
	if t.stated != nil {
		return t.stated
	}
	return t
}

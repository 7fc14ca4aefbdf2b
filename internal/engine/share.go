package engine

import "github.com/sluice/sluice/internal/store"

// AutoInstances, as Config.Instances, divides limits by the number of
// instances that the shared store counts.
const AutoInstances = -1

// A share is the part of a limit that one instance keeps alone in an outage.
type share struct {
	whole, local *store.Limit
	instances    int64
}

// ofWhatIsLeft is this instance's part of what a key has left, which is negative
// in debt. It rounds down, so that the parts add up to no more than the whole.
// But a key with half of its limit left gets at least 1, however many instances
// there are.
func (s share) ofWhatIsLeft(left int64) int64 {
	part := left / s.instances
	if 2*left >= s.whole.Capacity {
		return max(part, 1)
	}
	return part
}

// Instances is how many instances share the limiter's store, as far as is known.
func (l *Limiter) Instances() int {
	instances := l.instances
	if instances == AutoInstances && l.backend.Shared() {
		instances = int(l.backend.fallback.counted.Load())
	}
	return max(instances, 1)
}

// share returns this instance's share of the item's limit.
func (it *Item) share() share {
	l := it.Limiter
	instances := int64(l.Instances())
	if l.onFailure != FailLocal {
		instances = 1 // the limit is only counted, and not enforced
	}
	cached := l.shares.Load()
	if cached == nil || (*cached)[0].instances != instances {
		cached = new(divide(l.limits, instances))
		l.shares.Store(cached)
	}
	return (*cached)[it.index]
}

func divide(limits []*store.Limit, instances int64) []share {
	shares := make([]share, len(limits))
	for i, whole := range limits {
		local := *whole
		local.Params = whole.Share(instances)
		shares[i] = share{whole: whole, local: &local, instances: instances}
	}
	return shares
}

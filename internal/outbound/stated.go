package outbound

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
)

// statedLimits are the limits that the user configured, as opposed to those
// learned from replies. The zero value has none.
type statedLimits struct {
	limiter   *engine.Limiter
	hasRate   bool
	hasTokens bool
}

func newStatedLimits(c PaceConfig) (statedLimits, error) {
	var stated statedLimits
	if len(c.Limits) == 0 {
		return stated, nil
	}
	for _, spec := range c.Limits {
		// Check each as it was stated, so that an error is in the user's terms.
		if _, err := spec.Compile(); err != nil {
			return stated, err
		}
		if spec.Unit != algorithm.Requests {
			stated.hasTokens = true
		}
		if isRequestRate(spec) {
			stated.hasRate = true
		}
	}
	var err error
	stated.limiter, err = engine.NewLimiter(engine.Config{
		Name:      c.Name,
		Limits:    spreadEvenly(c.Limits),
		Backend:   c.Backend,
		OnFailure: c.OnFailure,
		Instances: c.Instances,
	})
	return stated, err
}

// isRequestRate reports whether spec limits requests over less than a day. A
// longer limit is a quota, which may be spent at any pace.
func isRequestRate(spec algorithm.Spec) bool {
	if spec.Unit != algorithm.Requests || spec.Kind == algorithm.Concurrent {
		return false
	}
	return spec.Calendar != algorithm.Month && spec.Period < 24*time.Hour
}

// spreadEvenly turns the request rate with the shortest period into a leaky
// bucket, unless the limits say for themselves how requests may bunch.
func spreadEvenly(limits []algorithm.Spec) []algorithm.Spec {
	limits = slices.Clone(limits)
	var shortest *algorithm.Spec
	for i, spec := range limits {
		if spec.Kind == algorithm.LeakyBucket {
			return limits
		}
		if isRequestRate(spec) && (shortest == nil || spec.Period < shortest.Period) {
			shortest = &limits[i]
		}
	}
	if shortest == nil || shortest.Kind != algorithm.Default || shortest.Burst != 0 {
		return limits
	}
	even := *shortest
	even.Name = shortest.LimitName()
	even.Kind = algorithm.LeakyBucket
	even.Period = withMargin(shortest.Period)
	if _, err := even.Compile(); err != nil {
		return limits // the rate is too high to space
	}
	*shortest = even
	return limits
}

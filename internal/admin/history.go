package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/observe/metrics"
)

const (
	sampleEvery = 2 * time.Second
	historySpan = topMinutes * time.Minute
	// recentSamples is how many intervals the dashboard's "now" covers.
	recentSamples = 5
)

// A history keeps a few minutes of readings of the metrics. The dashboard draws
// from it, so it agrees with Prometheus and adds no work to a request.
type history struct {
	mu       sync.Mutex
	readings []*reading // oldest first; each is immutable
}

// A reading holds the running totals at one time.
type reading struct {
	at time.Time
	metrics.Totals
	unlimited int64
	rejected  int64
}

func (h *history) add(r *reading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.readings) > int(historySpan/sampleEvery) {
		h.readings = slices.Delete(h.readings, 0, 1)
	}
	h.readings = append(h.readings, r)
}

func (h *history) all() []*reading {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.readings)
}

// An interval is what happened between two readings.
type interval struct {
	counts
	// Unlimited and Rejected are the requests that no limit judged, by whether they were admitted.
	Unlimited int64 `json:"unlimited"`
	Rejected  int64 `json:"rejected"`

	End         int64    `json:"end"` // Unix milliseconds
	Seconds     float64  `json:"seconds"`
	P50         *float64 `json:"p50"`
	P99         *float64 `json:"p99"`
	StoreP99    *float64 `json:"store_p99"`
	StoreErrors float64  `json:"store_errors"`
}

func between(before, after *reading) interval {
	return interval{
		counts:      countsBetween(before.Requests, after.Requests),
		Unlimited:   after.unlimited - before.unlimited,
		Rejected:    after.rejected - before.rejected,
		End:         after.at.UnixMilli(),
		Seconds:     after.at.Sub(before.at).Seconds(),
		P50:         quantile(0.5, before.Deciding, after.Deciding),
		P99:         quantile(0.99, before.Deciding, after.Deciding),
		StoreP99:    quantile(0.99, before.Storing, after.Storing),
		StoreErrors: after.StoreErrors - before.StoreErrors,
	}
}

type counts struct {
	Allowed       float64 `json:"allowed"`
	Delayed       float64 `json:"delayed"`
	Refused       float64 `json:"refused"`
	ShadowRefused float64 `json:"shadow_refused"`
	Unavailable   float64 `json:"unavailable"`
	Suspected     float64 `json:"suspected"`
}

func countsBetween(before, after metrics.Counts) counts {
	increase := func(outcome sluice.EventOutcome) float64 {
		return after.ByOutcome[outcome] - before.ByOutcome[outcome]
	}
	return counts{
		Allowed:       increase(sluice.EventAllowed),
		Delayed:       increase(sluice.EventDelayed),
		Refused:       increase(sluice.EventRefused),
		ShadowRefused: increase(sluice.EventShadowRefused),
		Unavailable:   increase(sluice.EventUnavailable),
		Suspected:     after.Suspected - before.Suspected,
	}
}

// quantile estimates, as Prometheus does, a quantile of what was observed
// between two readings. It is nil if nothing was.
func quantile(q float64, before, after metrics.Histogram) *float64 {
	last := len(after) - 1
	rank := q * (after[last].Count - before[last].Count)
	if rank <= 0 {
		return nil
	}
	var below metrics.Bucket
	for i, bucket := range after {
		bucket.Count -= before[i].Count
		if bucket.Count >= rank {
			fraction := (rank - below.Count) / (bucket.Count - below.Count)
			return new(below.Bound + fraction*(bucket.Bound-below.Bound))
		}
		below = bucket
	}
	return nil
}

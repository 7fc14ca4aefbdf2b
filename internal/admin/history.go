package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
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
	metrics prometheus.Gatherer

	mu       sync.Mutex
	readings []*reading // oldest first; each is immutable
}

// A reading holds the running totals at one time.
type reading struct {
	at                time.Time
	requests          counts
	rules             map[string]counts
	deciding, storing []bucket
	// plain holds the metrics without labels, by name.
	plain map[string]float64
}

type counts struct {
	Allowed       float64 `json:"allowed"`
	Delayed       float64 `json:"delayed"`
	Refused       float64 `json:"refused"`
	ShadowRefused float64 `json:"shadow_refused"`
	Unavailable   float64 `json:"unavailable"`
	Suspected     float64 `json:"suspected"`
}

func (c counts) plus(outcome string, n float64) counts {
	switch outcome {
	case "allowed":
		c.Allowed += n
	case "delayed":
		c.Delayed += n
	case "refused":
		c.Refused += n
	case "shadow_refused":
		c.ShadowRefused += n
	case "unavailable":
		c.Unavailable += n
	}
	return c
}

func (c counts) minus(d counts) counts {
	return counts{
		c.Allowed - d.Allowed, c.Delayed - d.Delayed, c.Refused - d.Refused,
		c.ShadowRefused - d.ShadowRefused, c.Unavailable - d.Unavailable, c.Suspected - d.Suspected,
	}
}

// A bucket counts the observations of at most bound seconds.
type bucket struct{ bound, count float64 }

func (h *history) sample() error {
	families, err := h.metrics.Gather()
	if err != nil {
		return err
	}
	r := &reading{at: time.Now(), rules: map[string]counts{}, plain: map[string]float64{}}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			r.add(family.GetName(), m)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.readings) > int(historySpan/sampleEvery) {
		h.readings = slices.Delete(h.readings, 0, 1)
	}
	h.readings = append(h.readings, r)
	return nil
}

func (r *reading) add(name string, m *dto.Metric) {
	value := m.GetCounter().GetValue() + m.GetGauge().GetValue()
	rule := labelOf(m, "rule")
	switch name {
	case "sluice_requests_total":
		r.requests = r.requests.plus(labelOf(m, "outcome"), value)
	case "sluice_decisions_total":
		r.rules[rule] = r.rules[rule].plus(labelOf(m, "outcome"), value)
	case "sluice_suspected_false_positives_total":
		c := r.rules[rule]
		c.Suspected += value
		r.rules[rule] = c
	case "sluice_decision_duration_seconds":
		r.deciding = bucketsOf(m.GetHistogram())
	case "sluice_store_duration_seconds":
		r.storing = bucketsOf(m.GetHistogram())
	default:
		if len(m.GetLabel()) == 0 {
			r.plain[name] = value
		}
	}
}

func labelOf(m *dto.Metric, name string) string {
	for _, label := range m.GetLabel() {
		if label.GetName() == name {
			return label.GetValue()
		}
	}
	return ""
}

// bucketsOf counts what lies beyond the last bound as lying on it.
func bucketsOf(h *dto.Histogram) []bucket {
	buckets := make([]bucket, len(h.GetBucket()))
	for i, b := range h.GetBucket() {
		buckets[i] = bucket{b.GetUpperBound(), float64(b.GetCumulativeCount())}
	}
	buckets[len(buckets)-1].count = float64(h.GetSampleCount())
	return buckets
}

// quantile estimates, as Prometheus does, a quantile of what was observed
// between two readings. It is nil if nothing was.
func quantile(q float64, before, after []bucket) *float64 {
	last := len(after) - 1
	rank := q * (after[last].count - before[last].count)
	if rank <= 0 {
		return nil
	}
	var below bucket
	for i, b := range after {
		b.count -= before[i].count
		if b.count >= rank {
			return new(below.bound + (b.bound-below.bound)*(rank-below.count)/(b.count-below.count))
		}
		below = b
	}
	return nil
}

// An interval is what happened between two readings.
type interval struct {
	counts
	End         int64    `json:"end"` // Unix milliseconds
	Seconds     float64  `json:"seconds"`
	P50         *float64 `json:"p50"`
	P99         *float64 `json:"p99"`
	StoreP99    *float64 `json:"store_p99"`
	StoreErrors float64  `json:"store_errors"`
}

func between(before, after *reading) interval {
	return interval{
		counts:      after.requests.minus(before.requests),
		End:         after.at.UnixMilli(),
		Seconds:     after.at.Sub(before.at).Seconds(),
		P50:         quantile(0.5, before.deciding, after.deciding),
		P99:         quantile(0.99, before.deciding, after.deciding),
		StoreP99:    quantile(0.99, before.storing, after.storing),
		StoreErrors: after.plain["sluice_store_errors_total"] - before.plain["sluice_store_errors_total"],
	}
}

func (h *history) all() []*reading {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.readings)
}

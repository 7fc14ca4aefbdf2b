package metrics

import "github.com/prometheus/client_golang/prometheus"

// UnknownPlans returns the metric of requests whose client's plan no rule lists.
func UnknownPlans(count func() int64) prometheus.Collector {
	opts := prometheus.CounterOpts{Name: "sluice_unknown_plans_total", Help: "Requests of clients whose plan no rule lists."}
	return prometheus.NewCounterFunc(opts, func() float64 { return float64(count()) })
}

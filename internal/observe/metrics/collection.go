package metrics

import "github.com/prometheus/client_golang/prometheus"

// A collection makes metrics, and is a [prometheus.Collector] of all that it has made.
type collection struct {
	collectors []prometheus.Collector
}

func (m *collection) counters(name, help string, labels ...string) *prometheus.CounterVec {
	return keep(m, prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "sluice", Name: name, Help: help}, labels))
}

func (m *collection) gauge(name, help string) prometheus.Gauge {
	return keep(m, prometheus.NewGauge(prometheus.GaugeOpts{Namespace: "sluice", Name: name, Help: help}))
}

func (m *collection) histogram(name, help string, buckets []float64) prometheus.Histogram {
	return keep(m, prometheus.NewHistogram(prometheus.HistogramOpts{Namespace: "sluice", Name: name, Help: help, Buckets: buckets}))
}

func keep[C prometheus.Collector](m *collection, c C) C {
	m.collectors = append(m.collectors, c)
	return c
}

// Describe implements [prometheus.Collector].
func (m *collection) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range m.collectors {
		c.Describe(ch)
	}
}

// Collect implements [prometheus.Collector].
func (m *collection) Collect(ch chan<- prometheus.Metric) {
	for _, c := range m.collectors {
		c.Collect(ch)
	}
}

package webhooks

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// Collectors returns the notifier's metrics.
func (n *Notifier) Collectors() []prometheus.Collector {
	counter := func(name, help string, labels prometheus.Labels, value *atomic.Int64) prometheus.Collector {
		options := prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}
		return prometheus.NewCounterFunc(options, func() float64 { return float64(value.Load()) })
	}
	events := func(outcome string, value *atomic.Int64) prometheus.Collector {
		return counter("sluice_webhook_events_total", "Events that this instance delivered, abandoned, or dropped from a full queue.",
			prometheus.Labels{"outcome": outcome}, value)
	}
	gauge := func(name, help string, value func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	return []prometheus.Collector{
		events(stateDelivered, &n.delivered),
		events(stateAbandoned, &n.abandoned),
		events("dropped", &n.dropped),
		counter("sluice_webhook_failures_total", "Attempts to deliver an event that failed.", nil, &n.failedAttempts),
		gauge("sluice_webhook_queued_events", "Events that wait in memory for the database.", func() float64 { return float64(n.queueLength()) }),
		gauge("sluice_webhook_pending_events", "Events in the outbox that are not delivered yet.", func() float64 { return float64(n.pending.Load()) }),
	}
}

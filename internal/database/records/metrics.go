package records

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// Collectors returns the recorder's metrics.
func (r *Recorder) Collectors() []prometheus.Collector {
	counter := func(name, help string, labels prometheus.Labels, value *atomic.Int64) prometheus.Collector {
		options := prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}
		return prometheus.NewCounterFunc(options, func() float64 { return float64(value.Load()) })
	}
	gauge := func(name, help string, value func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	const lostHelp = "Requests whose record was dropped, because too many waited for the database."
	return []prometheus.Collector{
		counter("sluice_records_lost_total", lostHelp, prometheus.Labels{"kind": kindUsage}, &r.usageDropped),
		counter("sluice_records_lost_total", lostHelp, prometheus.Labels{"kind": kindRefusals}, &r.refusalsDropped),
		counter("sluice_records_damaged_batches_total", "Batches of records that could not be read back.", nil, &r.damaged),
		gauge("sluice_records_waiting_bytes", "Size of the records that the database has not confirmed.", func() float64 {
			_, onDisk, inMemory := r.spool.size()
			return float64(onDisk + inMemory)
		}),
		gauge("sluice_records_failing", "1 while the database does not take records.", func() float64 {
			if r.failing.Load() {
				return 1
			}
			return 0
		}),
	}
}

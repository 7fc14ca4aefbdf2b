package controlstore

import "github.com/prometheus/client_golang/prometheus"

// Collectors returns the store's metrics.
func (s *Store) Collectors() []prometheus.Collector {
	inForce := prometheus.GaugeOpts{Name: "sluice_controls", Help: "Overrides, grants and blocks that this instance holds."}
	current := prometheus.GaugeOpts{Name: "sluice_controls_current", Help: "0 while the database cannot be read, so that the last known controls hold."}
	return []prometheus.Collector{
		prometheus.NewGaugeFunc(inForce, func() float64 { return float64(s.table.Len()) }),
		prometheus.NewGaugeFunc(current, func() float64 {
			if s.Current() {
				return 1
			}
			return 0
		}),
	}
}

package metrics

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/memory"
)

// CountKeys adds the keys that store holds in this process to the metrics of keys.
func (m *Set) CountKeys(store sluice.Store) {
	local := engine.BackendOf(store).Local()
	m.keys.mu.Lock()
	defer m.keys.mu.Unlock()
	if !slices.Contains(m.keys.stores, local) {
		m.keys.stores = append(m.keys.stores, local)
	}
}

// keyCollector reads memory stores when it is scraped, so that they need not
// report each key as it comes and goes.
type keyCollector struct {
	held, evicted *prometheus.Desc

	mu     sync.Mutex
	stores []*memory.Store
}

func newKeyCollector() *keyCollector {
	return &keyCollector{
		held:    prometheus.NewDesc("sluice_keys", "Keys held in this process, counted once for each of their limits.", nil, nil),
		evicted: prometheus.NewDesc("sluice_keys_evicted_total", "Keys whose usage was forgotten at the memory cap.", nil, nil),
	}
}

func (c *keyCollector) Describe(ch chan<- *prometheus.Desc) {
	ch <- c.held
	ch <- c.evicted
}

func (c *keyCollector) Collect(ch chan<- prometheus.Metric) {
	held, evicted, known := c.count()
	if !known {
		return // unknown, which is not zero
	}
	ch <- prometheus.MustNewConstMetric(c.held, prometheus.GaugeValue, float64(held))
	ch <- prometheus.MustNewConstMetric(c.evicted, prometheus.CounterValue, float64(evicted))
}

func (c *keyCollector) count() (held, evicted int64, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, store := range c.stores {
		stats := store.Stats()
		held += stats.Keys
		evicted += stats.Evicted
	}
	return held, evicted, len(c.stores) > 0
}

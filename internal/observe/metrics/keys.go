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
	held, evicted             *prometheus.Desc
	saveFailures, saveFailing *prometheus.Desc

	mu     sync.Mutex
	stores []*memory.Store
}

func newKeyCollector() *keyCollector {
	return &keyCollector{
		held:    prometheus.NewDesc("sluice_keys", "Keys held in this process, counted once for each of their limits.", nil, nil),
		evicted: prometheus.NewDesc("sluice_keys_evicted_total", "Keys whose usage was forgotten at the memory cap.", nil, nil),

		saveFailures: prometheus.NewDesc("sluice_save_failures_total", "Writes of counts to the data directory that failed.", nil, nil),
		saveFailing:  prometheus.NewDesc("sluice_save_failing", "1 while the data directory may lack the latest counts, since a write failed.", nil, nil),
	}
}

func (c *keyCollector) Describe(ch chan<- *prometheus.Desc) {
	ch <- c.held
	ch <- c.evicted
	ch <- c.saveFailures
	ch <- c.saveFailing
}

func (c *keyCollector) Collect(ch chan<- prometheus.Metric) {
	stats, known := c.sum()
	if !known {
		return // unknown, which is not zero
	}
	ch <- prometheus.MustNewConstMetric(c.held, prometheus.GaugeValue, float64(stats.Keys))
	ch <- prometheus.MustNewConstMetric(c.evicted, prometheus.CounterValue, float64(stats.Evicted))
	if !stats.Saved {
		return
	}
	failing := 0.0
	if stats.SaveFailing {
		failing = 1
	}
	ch <- prometheus.MustNewConstMetric(c.saveFailures, prometheus.CounterValue, float64(stats.SaveFailures))
	ch <- prometheus.MustNewConstMetric(c.saveFailing, prometheus.GaugeValue, failing)
}

// sum adds up the figures of the stores, if there are any.
func (c *keyCollector) sum() (sum memory.Stats, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, store := range c.stores {
		stats := store.Stats()
		sum.Keys += stats.Keys
		sum.Evicted += stats.Evicted
		sum.SaveFailures += stats.SaveFailures
		sum.Saved = sum.Saved || stats.Saved
		sum.SaveFailing = sum.SaveFailing || stats.SaveFailing
	}
	return sum, len(c.stores) > 0
}

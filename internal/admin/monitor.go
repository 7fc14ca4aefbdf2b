package admin

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/observe/metrics"
)

// A Monitor collects what the admin listener shows. It exists before the
// enforcer does, as that needs its observer.
type Monitor struct {
	audit   *slog.Logger
	metrics *metrics.Set
	top     *topClients
	history history
}

// NewMonitor returns a monitor that has seen nothing. Operators' changes are
// written to audit, which must not drop lines.
func NewMonitor(audit *slog.Logger) *Monitor {
	m := &Monitor{audit: audit, metrics: metrics.New(), top: newTopClients()}
	m.Sample()
	return m
}

// Observer returns the hook that feeds the monitor.
func (m *Monitor) Observer() *sluice.Observer {
	observer := m.metrics.Observer()
	count := observer.Request
	observer.Request = func(e sluice.RequestEvent) {
		count(e)
		m.top.record(e)
	}
	return observer
}

// Include adds the server's own metrics to /metrics. It must come before Handler.
func (m *Monitor) Include(server *metrics.Server) { m.metrics.Include(server) }

// Run keeps the dashboard's history and ages the top clients until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	samples := time.NewTicker(sampleEvery)
	defer samples.Stop()
	minutes := time.NewTicker(time.Minute)
	defer minutes.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-samples.C:
			m.Sample()
		case <-minutes.C:
			m.top.nextMinute()
		}
	}
}

// Sample adds a reading of the metrics to the history. Run does so at intervals.
func (m *Monitor) Sample() {
	m.history.add(m.metrics.Totals())
}

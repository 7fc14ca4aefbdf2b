package admin

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/observe/metrics"
)

// A Monitor collects what the admin listener shows. It exists before the
// enforcer does, which needs its observer, and the Monitor itself as a sink.
type Monitor struct {
	audit   *slog.Logger
	metrics *metrics.Set
	top     *topClients
	history history

	// The metrics count only the requests that a limit judged. These are the others.
	unlimited atomic.Int64
	rejected  atomic.Int64
	// reloaded is when a new policy last took effect, in Unix seconds, or 0.
	reloaded atomic.Int64
}

// NewMonitor returns a monitor that has seen nothing. Operators' changes are
// written to audit, which must not drop lines.
func NewMonitor(audit *slog.Logger) *Monitor {
	m := &Monitor{audit: audit, metrics: metrics.New(), top: newTopClients()}
	m.Sample()
	return m
}

// Observer returns the hook that feeds the metrics.
func (m *Monitor) Observer() *sluice.Observer {
	observer := m.metrics.Observer()
	countReload := observer.Reload
	observer.Reload = func(e sluice.ReloadEvent) {
		countReload(e)
		if e.Err == nil {
			m.reloaded.Store(time.Now().Unix())
		}
	}
	return observer
}

// Decided implements [observe.Sink].
func (m *Monitor) Decided(r *observe.Record) {
	if r.Uncounted || r.AfterTheFact {
		return
	}
	m.top.record(r)
	if r.MetLimit() {
		return
	}
	if r.Outcome.Admitted() {
		m.unlimited.Add(1)
	} else {
		m.rejected.Add(1)
	}
}

// Finished implements [observe.Sink].
func (*Monitor) Finished(*observe.Record) {}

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
	m.history.add(&reading{
		at:        time.Now(),
		Totals:    m.metrics.Totals(),
		unlimited: m.unlimited.Load(),
		rejected:  m.rejected.Load(),
	})
}

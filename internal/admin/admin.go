// Package admin is the operator's listener: metrics, health checks, the admin
// API and the dashboard.
package admin

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/listenguard"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/promlimit"
)

// A Monitor collects what the admin listener shows. It exists before the
// enforcer does, as that needs its observer.
type Monitor struct {
	log     *slog.Logger
	metrics *promlimit.Metrics
	top     *topClients
	history history
}

// NewMonitor returns a monitor that has seen nothing.
func NewMonitor(log *slog.Logger) *Monitor {
	m := &Monitor{log: log, metrics: promlimit.New(), top: newTopClients()}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.metrics)
	m.history.metrics = registry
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

// Run keeps the dashboard's history and ages the top clients until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	samples, minutes := time.NewTicker(sampleEvery), time.NewTicker(time.Minute)
	defer samples.Stop()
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
	if err := m.history.sample(); err != nil {
		m.log.Error("cannot read the metrics for the dashboard", "error", err)
	}
}

// Instance is the running Sluice that a handler shows and steers.
type Instance struct {
	// Name tells it from other instances, on the dashboard.
	Name     string
	Enforcer *rules.Enforcer
	Draining func() bool
}

// access is who may use a route.
type access int

const (
	// anyone, by a link from another site too. Such a route holds no data.
	anyone access = iota
	operator
)

type route struct {
	method string
	access access
	serve  http.HandlerFunc
}

type handler struct {
	*Monitor
	Instance
	guard  *listenguard.Guard
	routes map[string]route
	redis  bool // as at the start: a reload does not change the store
}

// Handler serves the admin listener that the enforcer's policy describes. It
// fails if that is beyond loopback and has no token.
func (m *Monitor) Handler(instance Instance) (http.Handler, error) {
	policy := instance.Enforcer.Current().Policy
	g, err := listenguard.New("admin", string(policy.Admin.Listen), policy.Admin.Token.Reveal())
	if err != nil {
		return nil, err
	}
	m.metrics.CountKeys(engine.NewBackend(nil, instance.Enforcer.Memory()))
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := promhttp.HandlerFor(prometheus.Gatherers{m.history.metrics, process}, promhttp.HandlerOpts{})

	h := &handler{Monitor: m, Instance: instance, guard: g, redis: policy.Store.URL.IsSet()}
	h.routes = map[string]route{
		"/healthz":   {http.MethodGet, anyone, healthy},
		"/readyz":    {http.MethodGet, anyone, h.ready},
		"/metrics":   {http.MethodGet, operator, metrics.ServeHTTP},
		"/v1/usage":  {http.MethodGet, operator, h.usage},
		"/v1/reset":  {http.MethodPost, operator, h.reset},
		"/v1/top":    {http.MethodGet, operator, h.topClients},
		"/v1/policy": {http.MethodGet, operator, h.policy},
		"/page/live": {http.MethodGet, operator, h.live},
	}
	return h, addPage(h.routes)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")

	route, found := h.routes[r.URL.Path]
	check := h.guard.Check
	if found && route.access == anyone {
		check = h.guard.CheckHost
	}
	switch refusal := check(r); {
	case refusal != nil:
		if refusal.Status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Bearer realm="sluice admin"`)
		}
		httpreply.WriteError(w, refusal.Status, refusal.Code, refusal.Message)
	case !found:
		httpreply.WriteError(w, http.StatusNotFound, "NOT_FOUND",
			"The admin listener serves /, /metrics, /healthz, /readyz, /v1/usage, /v1/reset, /v1/top and /v1/policy.")
	case r.Method == route.method, r.Method == http.MethodHead && route.method == http.MethodGet:
		route.serve(w, r)
	default:
		w.Header().Set("Allow", route.method)
		httpreply.WriteError(w, http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "Use "+route.method+".")
	}
}

func healthy(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

// ready ignores the store: its outage is every instance's at once, and taking
// them all out of service would also stop the routes that can do without it.
func (h *handler) ready(w http.ResponseWriter, r *http.Request) {
	if h.Draining() {
		http.Error(w, "draining", http.StatusServiceUnavailable)
		return
	}
	healthy(w, r)
}

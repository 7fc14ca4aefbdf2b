package metrics

import (
	"net/http"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/observe"
)

// A Server is the metrics that only sluice serve has. It is a
// [prometheus.Collector] and an [observe.Sink].
type Server struct {
	collection

	replies  *prometheus.CounterVec
	serving  *prometheus.HistogramVec
	targets  sync.Map             // name → *targetSeries
	lookups  []prometheus.Counter // by observe.LookupResult
	lookedUp prometheus.Histogram
}

type targetSeries struct {
	replies map[string]prometheus.Counter // by status
	serving prometheus.Observer
}

// NewServer returns metrics that all stand at zero.
func NewServer() *Server {
	seconds := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300}

	m := new(Server)
	m.replies = m.counters("upstream_requests_total", "Requests passed to an upstream, by how they ended.", "target", "status")
	m.serving = keep(&m.collection, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "sluice_upstream_duration_seconds",
		Help:    "Time from passing a request on to the end of its reply.",
		Buckets: seconds,
	}, []string{"target"}))
	m.series("")

	lookups := m.counters("key_lookups_total", "Uses of the key lookup.", "result")
	for _, result := range []string{"cached", "stale", "known", "unknown", "failed"} {
		m.lookups = append(m.lookups, lookups.WithLabelValues(result))
	}
	m.lookedUp = m.histogram("key_lookup_duration_seconds", "Questions to the application about an API key.", seconds[:13])
	return m
}

// WatchConnections adds a listener's count of open connections. Like the other
// Watch methods, it must come before the Server is registered.
func (m *Server) WatchConnections(listener string, count func() int64) {
	m.watchListener("sluice_connections", "Connections that clients have open.", listener, count)
}

// WatchRequests adds a listener's count of requests in flight.
func (m *Server) WatchRequests(listener string, count func() int64) {
	m.watchListener("sluice_requests_in_flight", "Requests that have begun and not ended.", listener, count)
}

func (m *Server) watchListener(name, help, listener string, count func() int64) {
	options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"listener": listener}}
	keep(&m.collection, prometheus.NewGaugeFunc(options, func() float64 { return float64(count()) }))
}

// WatchRequestLog adds the count of lines that the request log has dropped.
func (m *Server) WatchRequestLog(dropped func() int64) {
	options := prometheus.CounterOpts{Name: "sluice_request_log_dropped_total", Help: "Lines of the request log that its reader did not take."}
	keep(&m.collection, prometheus.NewCounterFunc(options, func() float64 { return float64(dropped()) }))
}

// Lookup counts a use of the key lookup.
func (m *Server) Lookup(e observe.Lookup) {
	m.lookups[e.Result].Inc()
	if e.Took > 0 {
		m.lookedUp.Observe(e.Took.Seconds())
	}
}

// Decided implements [observe.Sink].
func (*Server) Decided(*observe.Record) {}

// Finished implements [observe.Sink].
func (m *Server) Finished(r *observe.Record) {
	if !r.PassedOn || r.FromCache {
		return
	}
	status := upstreamStatus(r)
	if status == "" {
		return
	}
	series := m.series(r.Target)
	series.replies[status].Inc()
	// An upgraded connection lasts as long as its client likes.
	if r.Status != http.StatusSwitchingProtocols {
		series.serving.Observe(r.Serving.Seconds())
	}
}

// upstreamStatus returns "" if Sluice refused the request after all, and no upstream is to blame.
func upstreamStatus(r *observe.Record) string {
	switch {
	case r.Status == 0:
		return "unfinished"
	case strings.HasPrefix(r.Code, "UPSTREAM_"):
		return "unanswered"
	case r.Code != "":
		return ""
	case r.Status == http.StatusTooManyRequests:
		return "429"
	}
	return [...]string{"1xx", "1xx", "2xx", "3xx", "4xx", "5xx"}[min(r.Status/100, 5)]
}

// series starts all the series of a target together, so that a first failure shows as an increase.
func (m *Server) series(target string) *targetSeries {
	if known, ok := m.targets.Load(target); ok {
		return known.(*targetSeries)
	}
	series := &targetSeries{replies: map[string]prometheus.Counter{}, serving: m.serving.WithLabelValues(label(target))}
	for _, status := range []string{"1xx", "2xx", "3xx", "4xx", "429", "5xx", "unanswered", "unfinished"} {
		series.replies[status] = m.replies.WithLabelValues(label(target), status)
	}
	m.targets.Store(target, series) // a racing caller stores the same counters
	return series
}

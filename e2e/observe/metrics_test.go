package observe_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestMetricsOfTheUpstreamAndTheListeners(t *testing.T) {
	t.Parallel()
	i := serve(t, setup{policy: basePolicy + `
upstreams:
  - match: {paths: [/v1/*]}
    cache: {ttl: 1h}
    targets: [{name: provider, url: "${API}"}]
`})
	for _, status := range []string{"200", "201", "404", "429", "503"} {
		i.get("/", "X-Status: "+status)
	}
	i.get("/broken")
	i.get("/closed/a")
	i.get("/.well-known/rate-limits")
	send(t, i.decide+"/v1/check", `{"path":"/"}`)
	send(t, i.gateway+chatPath, chatBody)
	assert.Equal(t, "the second call", send(t, i.gateway+chatPath, chatBody).header("Sluice-Cache"), "hit")

	stream := assert.Must(http.Get(i.gateway + "/stream"))
	i.awaitMetrics(`requests_in_flight\{listener="gateway"\} 1`, `connections\{listener="gateway"\} [12]`, `connections\{listener="envoy"\} 0`)
	assert.NoError(t, stream.Body.Close())
	i.awaitMetrics(
		`requests_in_flight\{listener="gateway"\} 0`,
		`upstream_requests_total\{status="unfinished",target=""\} 1`,
		`upstream_requests_total\{status="2xx",target=""\} 2`,
		`upstream_requests_total\{status="4xx",target=""\} 1`,
		`upstream_requests_total\{status="429",target=""\} 1`,
		`upstream_requests_total\{status="5xx",target=""\} 1`,
		`upstream_requests_total\{status="unanswered",target=""\} 1`,
		`upstream_duration_seconds_count\{target=""\} 7`,
		`upstream_requests_total\{status="2xx",target="provider"\} 1`,
		`upstream_duration_seconds_sum\{target="provider"\} (0\.0*)?[1-9].*`,
	)
}

func TestMetricsOfTheKeyLookup(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch question := string(assert.Must(io.ReadAll(r.Body))); {
		case down.Load():
			w.WriteHeader(http.StatusInternalServerError)
		case strings.Contains(question, "good"):
			_, _ = io.WriteString(w, `{"id":"acme"}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(application.Close)
	lookup := "clients:\n  lookup: {url: " + application.URL + ", ttl: 1ms, negative_ttl: 1h, timeout: 1m}\n"
	i := serve(t, setup{policy: strings.Replace(basePolicy, "clients:\n", lookup, 1)})

	i.get("/", "X-API-Key: good")
	i.get("/", "X-API-Key: bad")
	i.get("/", "X-API-Key: bad")
	down.Store(true)
	time.Sleep(time.Millisecond) // at least the ttl
	i.get("/", "X-API-Key: good")
	for _, result := range []string{"known", "unknown", "cached", "failed", "stale"} {
		i.awaitMetrics(`key_lookups_total\{result="` + result + `"\} 1`)
	}
	i.awaitMetrics(`key_lookup_duration_seconds_count 3`)
}

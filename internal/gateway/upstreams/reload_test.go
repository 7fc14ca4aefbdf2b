package upstreams_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/sluice/sluice/internal/gateway/routes"
	"github.com/sluice/sluice/internal/gateway/upstreams"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// ownAPI is a transport that answers for own.test itself.
type ownAPI struct{}

func (ownAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != "own.test" {
		return http.DefaultTransport.RoundTrip(r)
	}
	w := httptest.NewRecorder()
	_, _ = w.WriteString("own API")
	return w.Result(), nil
}

// reloadable is a gateway without a port.
type reloadable struct {
	t        *testing.T
	enforcer *rules.Enforcer
}

func openGateway(t *testing.T, policy string, sinks ...observe.Sink) reloadable {
	log := slog.New(slog.DiscardHandler)
	build := func(g *rules.Generation, previous rules.Routes) (rules.Routes, error) {
		return routes.New(g, upstreams.Options{Transport: ownAPI{}, Log: log}, previous)
	}
	p := assert.Must(config.Parse("p.yaml", []byte(policy), config.Options{}))
	return reloadable{t, assert.Must(rules.Open(t.Context(), p, rules.Options{Routes: build, Logger: log, Sinks: sinks}))}
}

func (g reloadable) reload(policy string) {
	assert.NoError(g.t, g.enforcer.Reload(func() (*config.Policy, error) {
		return config.Parse("p.yaml", []byte(policy), config.Options{})
	}))
}

func (g reloadable) chat() *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(chatBody))
	r.Header.Set("X-API-Key", "ann-key")
	w := httptest.NewRecorder()
	httpdoor.Gateway(g.enforcer).ServeHTTP(w, r)
	return w
}

func TestAReloadKeepsTheRoutesThatDidNotChange(t *testing.T) {
	p := startProvider(t)
	g := openGateway(t, "rules: [{name: api, limits: 1/s}]")
	for i, step := range []struct{ above, ttl, want string }{{"", "1h", "miss"}, {"\n\n", "1h", "hit"}, {"", "2h", "miss"}} {
		g.reload(fmt.Sprintf("%supstreams: [{cache: {ttl: %s}, targets: [{url: %q, api_key: k, limits: [100/s]}]}]", step.above, step.ttl, p.url))
		if w := g.chat(); w.Header().Get("Sluice-Cache") != step.want {
			t.Errorf("policy %d: got %d %v", i, w.Code, w.Header())
		}
	}
}

func TestAQueuedRequestFinishesUnderThePolicyThatAdmittedIt(t *testing.T) {
	const limits = `
clients: {unknown: reject, list: [{id: ann, api_key: ann-key}]}
rules: [{name: api, key: client, limits: [{rate: 1/m, algorithm: leaky-bucket, queue: 5}]}]`
	synctest.Test(t, func(t *testing.T) {
		g := openGateway(t, "upstream: http://own.test"+limits)
		g.chat()
		queued := make(chan *httptest.ResponseRecorder)
		go func() { queued <- g.chat() }()
		synctest.Wait()

		g.reload("upstreams: [{retries: 0, targets: [{url: 'http://127.0.0.1:1', api: openai, api_key: k}]}]" + limits)
		if w := <-queued; w.Code != http.StatusOK || w.Body.String() != "own API" {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
	})
}

func TestAHitInTheCacheSpendsNoTokens(t *testing.T) {
	p := startProvider(t)
	g := openGateway(t, fmt.Sprintf(`
upstreams: [{cache: {ttl: 1h}, targets: [{url: %q}]}]
rules: [{name: chat, key: global, limits: [{rate: 1000/d, unit: tokens}]}]`, p.url))
	left := func() int64 {
		standing, _ := g.enforcer.Current().Standing(t.Context(), &rules.Located{Named: rules.Named{Rule: "chat"}})
		usage := standing.Limits
		return *usage[0].Remaining
	}
	g.chat()
	afterMiss := left()
	assert.Equal(t, "the second call", g.chat().Header().Get("Sluice-Cache"), "hit")
	if afterMiss == 1000 || left() != afterMiss {
		t.Errorf("%d tokens were left after the miss, and %d after the hit", afterMiss, left())
	}
}

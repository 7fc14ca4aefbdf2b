package rules_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// journal keeps a line for each finished Record.
type journal struct {
	decided int
	lines   []string
	last    observe.Record
}

func (j *journal) Decided(*observe.Record) { j.decided++ }

func (j *journal) Finished(r *observe.Record) {
	j.last = *r
	j.last.Verdicts = slices.Clone(r.Verdicts)
	words := []string{r.Caller(), fmt.Sprint(r.Status), r.Code, r.Rule, r.Model}
	for _, verdict := range r.Verdicts {
		words = append(words, fmt.Sprintf("%s=%d", verdict.Rule, verdict.Requests))
	}
	if used := r.Tokens; used != (observe.Tokens{}) {
		words = append(words, fmt.Sprintf("{%d %d %d}", used.Input, used.Output, used.Cached))
	}
	if r.Tokens.Estimated {
		words = append(words, "estimated")
	}
	if r.Uncounted {
		words = append(words, "uncounted")
	}
	if r.Outcome.Admitted() {
		words = append(words, "admitted")
	}
	j.lines = append(j.lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
}

func (j *journal) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(j.lines, want) || j.decided != len(want) {
		t.Errorf("%d decided, and these finished:\n%s\nwant:\n%s", j.decided, strings.Join(j.lines, "\n"), strings.Join(want, "\n"))
	}
}

func newRecordedSite(t *testing.T, yaml string) (*site, *journal) {
	j := new(journal)
	return newSiteWith(t, yaml, rules.Options{Logger: slog.New(slog.DiscardHandler), Sinks: []observe.Sink{j}}), j
}

func TestEachRequestHasOneRecord(t *testing.T) {
	s, j := newRecordedSite(t, listedClients+`
skip: {paths: /health}
rules:
  - {name: api, match: {paths: /api}, key: client, cost: 2, limits: 2/h}
  - {name: login, match: {paths: /login}, count: {status: 401}, limits: 5/h}
  - {name: chat, match: {paths: /v1/*}, limits: [{rate: 9000/h, unit: tokens}]}`)
	s.send("GET /api", asAnn)
	s.send("GET /api", asAnn)
	s.send("GET /other", asBob, "X-Status: 502")
	s.send("GET /health")
	s.send("GET /a/../api")
	s.send("GET /login")
	s.send("GET /login", "X-Status: 401")
	s.send(`POST /v1/chat/completions {"model":"m","usage":{"prompt_tokens":7,"completion_tokens":3}}`, asEve)
	j.expect(t,
		"ann 200 api=2 admitted",
		"ann 429 RATE_LIMIT_EXCEEDED api api=0",
		"bob 502 admitted",
		"192.0.2.1 200 uncounted admitted",
		"192.0.2.1 400 INVALID_PATH",
		"192.0.2.1 200 login=0 admitted",
		"192.0.2.1 401 login=1 admitted",
		"eve 200 m chat=1 {7 3 0} admitted",
	)
}

func TestTheTwoHandlersShareARecordAndAGeneration(t *testing.T) {
	const flood = "{name: flood, scope: instance, limits: 1/h}"
	s, j := newRecordedSite(t, "rules: ["+flood+", {name: api, limits: 9/h}]")
	inner := s.handler
	s.handler = httpdoor.InstanceHandler(s.Enforcer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.reload("rules: [" + flood + ", {name: closed, limits: 0/h}]")
		inner.ServeHTTP(w, r)
	}))
	s.admits(1, "GET /")
	j.expect(t, "192.0.2.1 200 flood=1 api=1 admitted", "192.0.2.1 429 RATE_LIMIT_EXCEEDED flood flood=0")
}

func TestARequestThatLeftItsQueueIsNotRecordedAsAdmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, j := newRecordedSite(t, "rules: [{name: api, limits: [{rate: 1/m, algorithm: leaky-bucket, queue: 5}]}]")
		s.expect(http.StatusOK, "GET /")
		ctx, hangUp := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, hangUp)
		s.handler.ServeHTTP(httptest.NewRecorder(), newRequest("GET /").WithContext(ctx))
		j.expect(t, "192.0.2.1 200 api=1 admitted", "192.0.2.1 503 REQUEST_CANCELLED")
		assert.Equal(t, "time in the queue", j.last.Queued, time.Second)
	})
}

func TestABatchHasOneRecord(t *testing.T) {
	s, j := newRecordedSite(t, "rules: [{name: a, match: {paths: /a}, limits: 1/h}, {name: b, match: {paths: /b}, limits: 9/h}]")
	for range 2 {
		g := s.Current()
		batch := g.AdmitAll(t.Context(), []rules.Request{
			httpdoor.Describe(g, newRequest("GET /b")),
			httpdoor.Describe(g, newRequest("GET /a")),
		})
		batch.Finish(t.Context())
	}
	j.expect(t, "192.0.2.1 0 b=1 a=1 admitted", "192.0.2.1 429 RATE_LIMIT_EXCEEDED a a=0")
}

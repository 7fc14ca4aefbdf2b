package upstreams_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// lastEnd keeps how the latest request ended.
type lastEnd struct{ text string }

func (*lastEnd) Decided(*observe.Record) {}

func (l *lastEnd) Finished(r *observe.Record) {
	l.text = fmt.Sprintf("%v %d %q late=%v", r.Outcome, r.Status, r.Code, r.RefusedLate)
}

func TestTheGatewaysOwnRefusalsAreRecordedAsRefusals(t *testing.T) {
	var last lastEnd
	g := openGateway(t, `
upstreams:
  - {match: {paths: /slow}, retries: 0, queue: {timeout: 1s}, targets: [{url: "http://own.test", limits: [1/h]}]}
  - {match: {paths: /keyed}, targets: [{url: "http://own.test", api: openai, api_key: secret}]}
rules: [{name: api, limits: 9/h}]`, &last)
	for _, step := range []struct{ path, want string }{
		{"/slow", `allowed 200 "" late=false`},
		{"/slow", `refused 429 "QUEUE_TIMEOUT" late=true`},
		{"/keyed", `rejected 403 "PATH_NOT_ALLOWED" late=true`},
		{"/nowhere", `rejected 404 "NO_UPSTREAM" late=true`},
	} {
		httpdoor.Gateway(g.enforcer).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, step.path, nil))
		assert.Equal(t, step.path, last.text, step.want)
	}
}

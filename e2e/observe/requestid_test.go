package observe_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const (
	withRecords = basePolicy + "data_dir: data\n"
	madeID      = `^[0-9a-f]{32}$`
)

func idInBody(body string) string { return gjson.Get(body, "error.request_id").Str }

func TestNothingIsAddedUntilItIsAskedFor(t *testing.T) {
	t.Parallel()
	var stdout strings.Builder
	i := serve(t, setup{policy: basePolicy, stdout: &stdout})
	plain := i.get("/")
	assert.Equal(t, "added", plain.header("X-Request-Id")+plain.header("Saw-X-Request-Id")+plain.header("Saw-Traceparent"), "")

	passed := i.get("/", "X-Request-Id: not sane", "X-Own-Id: theirs", "Traceparent: "+callerTrace)
	assert.Equal(t, "the upstream's id", passed.header("Saw-X-Request-Id"), "not sane")
	assert.Equal(t, "the upstream's trace", passed.header("Saw-Traceparent"), callerTrace)
	assert.Equal(t, "the reply's id", passed.header("X-Request-Id"), "theirs")
	assert.Equal(t, "id in a refusal", idInBody(i.get("/closed/a", "X-Request-Id: r1").body), "")
	i.stop()
	assert.Equal(t, "standard output", stdout.String(), "")
}

func TestTheGatewayKeepsASaneIDAndReplacesAnyOther(t *testing.T) {
	t.Parallel()
	i := serve(t, setup{policy: withRecords})
	for _, id := range []string{"r1", "6f1c2d7e-0a4b-4c3d-9e8f-123456789abc", "host/Ab+9=", "|4bf9.1.", strings.Repeat("x", 128)} {
		r := i.get("/", "X-Request-Id: "+id)
		assert.Equal(t, "the reply's id", r.header("X-Request-Id"), id)
		assert.Equal(t, "the upstream's id", r.header("Saw-X-Request-Id"), id)
	}

	made := map[string]bool{}
	for _, ids := range [][]string{nil, nil, {""}, {"a b"}, {`a"b`}, {"<b>"}, {"=1+1"}, {"é"}, {"a,b"}, {"a", "b"}, {strings.Repeat("x", 129)}} {
		var headers []string
		for _, id := range ids {
			headers = append(headers, "X-Request-Id: "+id)
		}
		r := i.get("/", headers...)
		id := r.header("X-Request-Id")
		wantMatch(t, id, madeID)
		assert.Equal(t, "the upstream's id", r.header("Saw-X-Request-Id"), id)
		assert.Equal(t, "made before", made[id], false)
		made[id] = true
	}

	echoed := i.get("/", "X-Request-Id: r1", "X-Own-Id: r1")
	assert.Equal(t, "an echoed id", echoed.header("X-Request-Id")+echoed.header("Sluice-Upstream-Request-Id"), "r1")
	own := i.get("/", "X-Request-Id: r1", "X-Own-Id: theirs")
	assert.Equal(t, "the id beside the upstream's own", own.header("X-Request-Id"), "r1")
	assert.Equal(t, "the upstream's own id", own.header("Sluice-Upstream-Request-Id"), "theirs")
}

func TestARefusalNamesItsRequestAtEveryDoor(t *testing.T) {
	t.Parallel()
	i := serve(t, setup{policy: withRecords})
	described := `{"path":"/closed/a","headers":{"x-request-id":"described"}}`
	for want, r := range map[string]reply{
		"gateway":   i.get("/closed/a", "X-Request-Id: gateway"),
		"model":     send(t, i.gateway+"/v1/messages", chatBody, "X-Request-Id: model"),
		"described": send(t, i.decide+"/v1/check", described, "X-Request-Id: asker"),
		"asker":     send(t, i.decide+"/v1/check", `{"rule":"closed","key":"k"}`, "X-Request-Id: asker"),
		"caddy":     i.forwardAuth("/v1/forward-auth", "/closed/a", "X-Request-Id: caddy"),
		"nginx":     i.forwardAuth("/v1/nginx", "/closed/a", "X-Request-Id: nginx"),
	} {
		assert.Equal(t, "the header", r.header("X-Request-Id"), want)
		assert.Equal(t, "the body", idInBody(r.body), want)
		i.wantRefusalKept(want)
	}

	envoy := i.askAsEnvoy(nil, "path=/closed/a", "x-request-id=entry")
	assert.Equal(t, "Envoy's body", idInBody(string(envoy.GetRawBody())), "entry")
	wantMatch(t, envoy.String(), `key:\s*"x-request-id"\s+value:\s*"entry"`)
	i.wantRefusalKept("entry")
	envoy = i.askAsEnvoy(metadata.Pairs("x-request-id", "metadata"), "path=/closed/a")
	assert.Equal(t, "Envoy's body", idInBody(string(envoy.GetRawBody())), "metadata")

	made := i.get("/closed/a")
	wantMatch(t, idInBody(made.body), madeID)
	i.wantRefusalKept(made.header("X-Request-Id"))
	wantMatch(t, i.forwardAuth("/v1/forward-auth", "/").header("X-Request-Id"), madeID)
	wantMatch(t, i.get("/.well-known/rate-limits").header("X-Request-Id"), madeID)

	failed := i.get("/broken", "X-Request-Id: failed")
	assert.Equal(t, "status", failed.StatusCode, 502)
	assert.Equal(t, "the header and body of a 502", failed.header("X-Request-Id")+" "+idInBody(failed.body), "failed failed")
}

func (i *instance) wantRefusalKept(id string) {
	i.t.Helper()
	testprog.Eventually(i.t, "the record of the refusal "+id, func() bool {
		found := send(i.t, i.admin+"/v1/refusals?request_id="+id, "")
		return gjson.Get(found.body, "refusals.0.rule").Str == "closed"
	})
}

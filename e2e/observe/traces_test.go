package observe_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const (
	traceID      = "4bf92f3577b34da6a3ce929d0e0e4736"
	callerSpanID = "00f067aa0ba902b7"
	callerTrace  = "00-" + traceID + "-" + callerSpanID + "-01"
	inTrace      = "Traceparent: " + callerTrace

	request  = "sluice.request"
	decision = "sluice.decision"
	queue    = "sluice.queue"
	upstream = "sluice.upstream"
)

func TestSpansJoinTheCallersTraceAndReachTheUpstream(t *testing.T) {
	t.Parallel()
	c := new(collector)
	var stdout strings.Builder
	i := serve(t, setup{policy: basePolicy + "log: {requests: all}\n", env: c.overHTTP(t), stdout: &stdout})
	joined := i.get("/secret-path?secret-query", asAcme, "X-Request-Id: joined", inTrace, "Tracestate: a=1", "Baggage: b=2")
	fresh := i.get("/", "X-Request-Id: fresh", "Traceparent: malformed", "Tracestate: a=1")
	i.get("/closed/a?token=secret-token", "X-Request-Id: refused")
	i.get("/broken", "X-Request-Id: failed")
	send(t, i.gateway+chatPath, chatBody, "X-Request-Id: chat")
	// The second request of a pair waits for its turn, unless the machine is slower than the queue.
	var queued string
	testprog.Eventually(t, "a request that waits", func() bool {
		path := "/queue?pair=" + rand.Text()
		i.get(path)
		queued = i.get(path).header("X-Request-Id")
		return strings.Contains(send(t, i.admin+"/metrics", "").body, `sluice_requests_total{outcome="delayed"} 1`)
	})
	i.stop()
	lines := linesOf(t, stdout.String())

	spans := c.of(t, "joined", decision, upstream)
	assert.Equal(t, "trace and parent", spans[request].trace+spans[request].parent, traceID+callerSpanID)
	assert.Equal(t, "the upstream's parent", joined.header("Saw-Traceparent"), "00-"+traceID+"-"+spans[upstream].id+"-01")
	assert.Equal(t, "state and baggage", joined.header("Saw-Tracestate")+" "+joined.header("Saw-Baggage"), "a=1 b=2")
	assert.Equal(t, "kinds", fmt.Sprint(spans[request].GetKind(), spans[upstream].GetKind()), "SPAN_KIND_SERVER SPAN_KIND_CLIENT")
	assert.Equal(t, "service", spans[request].values["service.name"], "sluice")
	assert.Equal(t, "client", spans[request].values["sluice.client"], "acme")
	assert.Equal(t, "status", spans[upstream].values["http.response.status_code"], "200")
	assert.Equal(t, "the log's trace", gjson.Get(lines["joined"], "trace_id").Str, traceID)

	spans = c.of(t, "fresh", decision, upstream)
	assert.Equal(t, "parent and state of a new trace", spans[request].parent+fresh.header("Saw-Tracestate"), "")
	assert.Equal(t, "the upstream's parent", fresh.header("Saw-Traceparent"), "00-"+spans[request].trace+"-"+spans[upstream].id+"-01")

	spans = c.of(t, "refused", decision)
	assert.Equal(t, "cause", spans[decision].values["sluice.outcome"]+" by "+spans[decision].values["sluice.rule"], "refused by closed")
	assert.Equal(t, "a refusal's status", spans[request].GetStatus().GetCode(), tracepb.Status_STATUS_CODE_UNSET)
	assert.Equal(t, "a failure", c.of(t, "failed", decision, upstream)[upstream].GetStatus().GetMessage(), "UPSTREAM_UNAVAILABLE")
	chat := c.of(t, "chat", decision, upstream)[upstream].values
	assert.Equal(t, "model and output", chat["gen_ai.request.model"]+" "+chat["gen_ai.usage.output_tokens"], "small 3")

	spans = c.of(t, queued, decision, queue, upstream)
	assert.Equal(t, "the queue precedes the upstream", spans[queue].GetEndTimeUnixNano() <= spans[upstream].GetStartTimeUnixNano(), true)

	for _, s := range c.all() {
		assert.Equal(t, "a secret in "+s.String(), strings.Contains(s.String(), "secret"), false)
	}
}

func TestEveryDoorJoinsTheTraceOverGRPC(t *testing.T) {
	t.Parallel()
	c := new(collector)
	i := serve(t, setup{policy: basePolicy, env: append(c.overGRPC(t), "OTEL_SERVICE_NAME=edge")})
	send(t, i.decide+"/v1/check", `{"rule":"api","key":"acme"}`, "X-Request-Id: check", inTrace)
	i.forwardAuth("/v1/forward-auth", "/", "X-Request-Id: forward-auth", inTrace, "X-Forwarded-Method: G\xffT")
	i.askAsEnvoy(metadata.Pairs("x-request-id", "envoy", "traceparent", callerTrace), "path=/a", "path=/b")
	i.stop()

	for _, door := range []string{"check", "forward-auth", "envoy"} {
		root := c.of(t, door, decision)[request]
		assert.Equal(t, "trace and parent", root.trace+root.parent, traceID+callerSpanID)
		assert.Equal(t, "service and door", root.values["service.name"]+" "+root.values["sluice.door"], "edge "+door)
	}
	assert.Equal(t, "spans", len(c.all()), 6)
}

func TestTheSamplerIsFollowed(t *testing.T) {
	t.Parallel()
	c := new(collector)
	i := serve(t, setup{policy: basePolicy, env: append(c.overHTTP(t), "OTEL_TRACES_SAMPLER=parentbased_always_off")})
	wantMatch(t, i.get("/").header("Saw-Traceparent"), `^00-\w{32}-\w{16}-00$`)
	i.get("/", "X-Request-Id: sampled", inTrace)
	i.stop()
	c.of(t, "sampled", decision, upstream)
	assert.Equal(t, "spans", len(c.all()), 3)
}

func TestASilentCollectorHoldsUpNoRequest(t *testing.T) {
	t.Parallel()
	silent := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	i := serve(t, setup{policy: basePolicy, env: []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + silent.Addr().String(), "OTEL_EXPORTER_OTLP_HEADERS=Authorization=secret%zz",
		"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_BSP_MAX_QUEUE_SIZE=4", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=2",
	}})
	for range 20 {
		assert.Equal(t, "status", i.get("/").StatusCode, 200)
	}
	i.stop()
	wantMatch(t, i.Output(), "the last spans were not sent")
	assert.Equal(t, "a secret in the log", strings.Contains(i.Output(), "secret"), false)
}

func TestAFaultInTheVariablesIsNamedAndStopsNothing(t *testing.T) {
	t.Parallel()
	i := serve(t, setup{policy: basePolicy, env: []string{"OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:1"}})
	wantMatch(t, i.Output(), "traces are off.*OTEL_EXPORTER_OTLP_ENDPOINT is not a URL")
	assert.Equal(t, "the upstream's trace", i.get("/").header("Saw-Traceparent"), "")
}

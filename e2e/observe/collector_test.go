package observe_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/testkit/assert"
)

// A collector is an OTLP server that keeps what it receives.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []span
}

type span struct {
	*tracepb.Span
	trace, id, parent string
	// values has its attributes and those of its resource.
	values map[string]string
}

func (c *collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				c.spans = append(c.spans, span{
					Span:   s,
					trace:  hex.EncodeToString(s.GetTraceId()),
					id:     hex.EncodeToString(s.GetSpanId()),
					parent: hex.EncodeToString(s.GetParentSpanId()),
					values: valuesOf(slices.Concat(resource.GetResource().GetAttributes(), s.GetAttributes())),
				})
			}
		}
	}
	return new(otlp.ExportTraceServiceResponse), nil
}

func valuesOf(attributes []*common.KeyValue) map[string]string {
	values := map[string]string{}
	for _, a := range attributes {
		values[a.GetKey()] = a.GetValue().GetStringValue()
		if number, ok := a.GetValue().GetValue().(*common.AnyValue_IntValue); ok {
			values[a.GetKey()] = fmt.Sprint(number.IntValue)
		}
	}
	return values
}

// overHTTP returns the variables that send spans to c by OTLP's default protocol.
func (c *collector) overHTTP(t *testing.T) []string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "path", r.URL.Path, "/v1/traces")
		assert.Equal(t, "token", r.Header.Get("Authorization"), "Bearer abc")
		request := new(otlp.ExportTraceServiceRequest)
		assert.Equal(t, "error", proto.Unmarshal(assert.Must(io.ReadAll(r.Body)), request), nil)
		_, _ = c.Export(r.Context(), request)
	}))
	t.Cleanup(server.Close)
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20abc"}
}

func (c *collector) overGRPC(t *testing.T) []string {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return []string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"}
}

func (c *collector) all() []span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// of returns the spans of a request by their names, and checks that they are the ones wanted.
func (c *collector) of(t *testing.T, requestID string, children ...string) map[string]span {
	t.Helper()
	all := c.all()
	at := slices.IndexFunc(all, func(s span) bool { return s.values["sluice.request_id"] == requestID })
	if at < 0 {
		t.Fatalf("none of %d spans is of the request %s", len(all), requestID)
	}
	root := all[at]
	spans := map[string]span{root.GetName(): root}
	var names []string
	for _, s := range all {
		if s.parent != root.id || s.trace != root.trace {
			continue
		}
		spans[s.GetName()] = s
		names = append(names, s.GetName())
		within := root.GetStartTimeUnixNano() <= s.GetStartTimeUnixNano() && s.GetEndTimeUnixNano() <= root.GetEndTimeUnixNano()
		assert.Equal(t, s.GetName()+" is within the request", within, true)
	}
	assert.Equal(t, "children of "+requestID, fmt.Sprint(names), fmt.Sprint(children))
	return spans
}

package tracing

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/observe"
)

// requestSpans are the spans of one request. The others are children of request.
type requestSpans struct {
	tracer   *Tracer
	ctx      context.Context // holds request
	request  trace.Span
	upstream trace.Span // nil unless the request was passed on
}

// Start implements observe.Tracer.
func (t *Tracer) Start(r *observe.Record, headers ...map[string][]string) observe.Trace {
	ctx := context.Background()
	for _, header := range headers {
		if !trace.SpanContextFromContext(ctx).IsValid() {
			ctx = t.propagator.Extract(ctx, propagation.HeaderCarrier(header))
		}
	}
	ctx, span := t.spans.Start(ctx, "sluice.request", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(r.Began))
	r.TraceID = span.SpanContext().TraceID().String()
	return &requestSpans{tracer: t, ctx: ctx, request: span}
}

func (s *requestSpans) Decided(r *observe.Record) {
	if !s.request.IsRecording() {
		return
	}
	_, span := s.tracer.spans.Start(s.ctx, "sluice.decision", trace.WithTimestamp(r.Began))
	defer span.End()
	setText(span, "sluice.outcome", r.Outcome.String())
	setText(span, "sluice.rule", r.Rule)
	setText(span, "sluice.limit", r.Limit)
	rules := make([]string, len(r.Verdicts))
	for i, verdict := range r.Verdicts {
		rules[i] = verdict.Rule
	}
	span.SetAttributes(attribute.StringSlice("sluice.rules", rules), attribute.Bool("sluice.degraded", r.Degraded))
	if r.Outcome == observe.Unavailable {
		span.SetStatus(codes.Error, "the store failed")
	}
}

func (s *requestSpans) Waited(since time.Time) {
	if s.request.IsRecording() {
		_, span := s.tracer.spans.Start(s.ctx, "sluice.queue", trace.WithTimestamp(since))
		span.End()
	}
}

// Forward also serves a request that is not sampled, since the upstream must learn that.
func (s *requestSpans) Forward(header map[string][]string) {
	ctx, span := s.tracer.spans.Start(s.ctx, "sluice.upstream", trace.WithSpanKind(trace.SpanKindClient))
	s.upstream = span
	// A tracestate that came with a malformed traceparent must not pass for this trace's.
	for _, name := range s.tracer.propagator.Fields() {
		http.Header(header).Del(name)
	}
	s.tracer.propagator.Inject(ctx, propagation.HeaderCarrier(header))
}

func (s *requestSpans) Finished(r *observe.Record) {
	if !s.request.IsRecording() {
		return
	}
	if s.upstream != nil {
		describeUpstream(s.upstream, r)
		s.upstream.End()
	}
	describeRequest(s.request, r)
	s.request.End()
}

func describeRequest(span trace.Span, r *observe.Record) {
	setText(span, "sluice.request_id", r.RequestID)
	setText(span, "sluice.door", r.Door.String())
	setText(span, "sluice.outcome", r.Outcome.String())
	setText(span, "sluice.client", r.Client)
	setText(span, "sluice.tenant", r.Tenant)
	setText(span, "sluice.plan", r.Plan)
	if r.Address.IsValid() {
		setText(span, "client.address", r.Address.String())
	}
	describeReply(span, r)
	// By OpenTelemetry's conventions, a 4xx is an error only for the side that called.
	if r.Status >= http.StatusInternalServerError {
		setError(span, r)
	}
}

func describeUpstream(span trace.Span, r *observe.Record) {
	setText(span, "sluice.target", r.Target)
	setText(span, "gen_ai.request.model", r.Model)
	if r.FromCache {
		span.SetAttributes(attribute.Bool("sluice.from_cache", true))
	}
	if r.Tokens != (observe.Tokens{}) {
		span.SetAttributes(
			attribute.Int64("gen_ai.usage.input_tokens", r.Tokens.Input+r.Tokens.Cached),
			attribute.Int64("gen_ai.usage.output_tokens", r.Tokens.Output),
		)
	}
	if r.Tokens.Estimated {
		span.SetAttributes(attribute.Bool("sluice.estimated", true))
	}
	describeReply(span, r)
	if r.Status == 0 {
		span.SetStatus(codes.Error, "the reply did not reach its end")
	} else if r.Status >= http.StatusBadRequest {
		setError(span, r)
	}
}

func describeReply(span trace.Span, r *observe.Record) {
	setText(span, "http.request.method", r.Method)
	setText(span, "sluice.code", r.Code)
	if r.Status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", r.Status))
	}
}

func setError(span trace.Span, r *observe.Record) {
	setText(span, "error.type", strconv.Itoa(r.Status))
	span.SetStatus(codes.Error, r.Code)
}

// setText keeps out invalid UTF-8, for which a collector would refuse the whole batch.
func setText(span trace.Span, key, value string) {
	if value != "" {
		span.SetAttributes(attribute.String(key, observe.Shown(value)))
	}
}

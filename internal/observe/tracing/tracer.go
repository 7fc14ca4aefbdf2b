// Package tracing sends the spans of requests to an OpenTelemetry collector.
// Only package server may import it, so that no public package links an exporter.
package tracing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// closeWait is how long Close waits for the collector to take the last spans.
const closeWait = 3 * time.Second

// A Tracer is an observe.Tracer. Its spans wait in a bounded queue, and are
// dropped when that is full, so no request waits for the collector.
type Tracer struct {
	provider   *sdk.TracerProvider
	spans      trace.Tracer
	propagator propagation.TextMapPropagator
	log        *slog.Logger
}

// Open returns the Tracer that the OTEL_* variables describe, or nil if they ask for none.
func Open(ctx context.Context, log *slog.Logger) (*Tracer, error) {
	if wanted, err := isWanted(); !wanted {
		return nil, err
	}
	// The SDK has no other way to report its troubles.
	otel.SetLogger(logr.FromSlogHandler(log.Handler()))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("traces have a fault", "error", err) }))

	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "sluice")),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv(),
	)
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w; write pairs such as team=api,region=eu", err)
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(sdk.WithResource(service), sdk.WithBatcher(exporter))
	return &Tracer{
		provider:   provider,
		spans:      provider.Tracer("github.com/sluice/sluice"),
		propagator: newPropagator(log),
		log:        log,
	}, nil
}

// words returns the values in a variable that holds a list.
func words(variable string) []string {
	return strings.Fields(strings.ReplaceAll(strings.ToLower(os.Getenv(variable)), ",", " "))
}

// exporterSetting returns a setting of the exporter, and the variable that gave it.
func exporterSetting(name string) (variable, value string) {
	variable = "OTEL_EXPORTER_OTLP_TRACES_" + name
	if os.Getenv(variable) == "" {
		variable = "OTEL_EXPORTER_OTLP_" + name
	}
	return variable, strings.TrimSpace(os.Getenv(variable))
}

// isWanted departs from the SDK's default, which would send to localhost with nothing set.
func isWanted() (bool, error) {
	exporters := words("OTEL_TRACES_EXPORTER")
	if slices.Contains(words("OTEL_SDK_DISABLED"), "true") || slices.Contains(exporters, "none") {
		return false, nil
	}
	if len(exporters) > 0 && !slices.Contains(exporters, "otlp") {
		return false, errors.New("OTEL_TRACES_EXPORTER names no exporter that Sluice has; write otlp or none")
	}
	variable, endpoint := exporterSetting("ENDPOINT")
	if endpoint == "" {
		return len(exporters) > 0, nil
	}
	// The exporter would fall back on localhost. The value is not quoted, since it may hold a password.
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return false, fmt.Errorf("%s is not a URL; write one such as http://localhost:4318", variable)
	}
	return true, nil
}

func newExporter(ctx context.Context) (sdk.SpanExporter, error) {
	variable, protocol := exporterSetting("PROTOCOL")
	switch cmp.Or(strings.ToLower(protocol), "http/protobuf") {
	case "http/protobuf", "http/json":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	}
	return nil, fmt.Errorf("%s: %.40q is not known; write http/protobuf, http/json or grpc", variable, protocol)
}

// newPropagator has no part for baggage, which passes through as any header does.
func newPropagator(log *slog.Logger) propagation.TextMapPropagator {
	names := words("OTEL_PROPAGATORS")
	if len(names) == 0 || slices.Contains(names, "tracecontext") {
		return propagation.TraceContext{}
	}
	if !slices.Contains(names, "none") {
		log.Warn("spans will not join callers' traces, since Sluice reads only traceparent; add tracecontext to OTEL_PROPAGATORS")
	}
	return propagation.NewCompositeTextMapPropagator()
}

// Close sends the spans that wait. It must follow the last request.
func (t *Tracer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		t.log.Warn("the last spans were not sent", "error", err)
	}
}

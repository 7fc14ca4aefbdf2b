package tracing

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestTheVariablesSayWhetherToTrace(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 "
	for variables, want := range map[string]string{
		"":                     "off",
		"SERVICE_NAME=api":     "off",
		endpoint:               "on",
		"TRACES_EXPORTER=otlp": "on",
		"EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1/spans": "on",
		endpoint + "SDK_DISABLED=TRUE":                           "off",
		endpoint + "TRACES_EXPORTER=none":                        "off",
		endpoint + "TRACES_EXPORTER=console,otlp":                "on",
		endpoint + "TRACES_EXPORTER=zipkin":                      "write otlp or none",
		endpoint + "EXPORTER_OTLP_PROTOCOL=thrift":               `OTEL_EXPORTER_OTLP_PROTOCOL: "thrift" is not known`,
		endpoint + "RESOURCE_ATTRIBUTES=team":                    "write pairs such as",
		"EXPORTER_OTLP_ENDPOINT=me:hunter2@127.0.0.1:1":          "OTEL_EXPORTER_OTLP_ENDPOINT is not a URL",
	} {
		t.Run(variables, func(t *testing.T) {
			for _, name := range []string{"SDK_DISABLED", "TRACES_EXPORTER", "EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT"} {
				t.Setenv("OTEL_"+name, "")
			}
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv("OTEL_"+name, value)
			}
			// No span is made, so nothing is sent anywhere.
			tracer, err := Open(t.Context(), slog.New(slog.DiscardHandler))
			if tracer != nil {
				defer tracer.Close()
			}
			assert.Equal(t, "traces", tracer != nil, want == "on")
			if want == "on" || want == "off" {
				assert.NoError(t, err)
			} else if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
				t.Errorf("the error is %q, want %q and no password", got, want)
			}
		})
	}
}

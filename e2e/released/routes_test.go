package released_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testprog"
)

func answerAsAModel(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":4}}}`)
}

// Each route keeps its status, its limit headers, and the names and types of
// its JSON fields. It may gain more.
func TestRoutesStillAnswer(t *testing.T) {
	in := serve(t, "listeners.yaml", "", answerAsAModel)
	const question = `{"rule":"api","key":"acme","plan":"pro"}`
	limitHeader := regexp.MustCompile(`(?i)ratelimit|retry-after`)
	var seen []string
	for _, route := range []struct{ listener, method, path, body string }{
		{"gateway", "GET", "/api", ""},
		{"gateway", "GET", "/once", ""},
		{"gateway", "POST", "/once", ""}, // refused
		{"gateway", "GET", "/.well-known/rate-limits", ""},
		{"decide", "POST", "/v1/check", question},
		{"decide", "POST", "/v1/charge", question},
		{"decide", "GET", "/v1/forward-auth", ""},
		{"decide", "GET", "/v1/nginx", ""},
		{"decide", "GET", "/openapi.json", ""},
		{"admin", "GET", "/", ""},
		{"admin", "GET", "/healthz", ""},
		{"admin", "HEAD", "/healthz", ""},
		{"admin", "GET", "/readyz", ""},
		{"admin", "GET", "/metrics", ""},
		{"admin", "GET", "/v1/usage?rule=api&key=acme", ""},
		{"admin", "GET", "/v1/top", ""},
		{"admin", "GET", "/v1/policy", ""},
		{"admin", "POST", "/v1/reset", `{"rule":"api","key":"acme"}`},
	} {
		reply, body := in.call(route.listener, route.method, route.path, route.body)
		name := route.listener + " " + route.method + " " + route.path
		seen = append(seen, fmt.Sprintf("%s status %d", name, reply.StatusCode))
		for header := range reply.Header {
			if limitHeader.MatchString(header) {
				seen = append(seen, name+" header "+header)
			}
		}
		var document any
		if route.path != "/openapi.json" && json.Unmarshal([]byte(body), &document) == nil {
			seen = append(seen, jsonFields(name+" field ", document)...)
		}
	}
	wantRecorded(t, "routes.txt", seen)
}

// jsonFields lists the path and type of each plain value in a document.
func jsonFields(path string, value any) (fields []string) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for name, member := range value {
			fields = append(fields, jsonFields(path+"."+name, member)...)
		}
	case []any:
		for _, item := range value {
			fields = append(fields, jsonFields(path+"[]", item)...)
		}
	default:
		fields = append(fields, fmt.Sprintf("%s %T", path, value))
	}
	return fields
}

// Each metric keeps its type, its labels and their values.
func TestMetricsAreStillThere(t *testing.T) {
	in := serve(t, "listeners.yaml", "", answerAsAModel)
	in.call("gateway", "GET", "/once", "")
	in.call("gateway", "GET", "/once", "")
	in.call("gateway", "POST", "/v1/chat/completions", `{"model":"gpt-4o","messages":[{"role":"user","content":"Hello"}]}`)
	var scrape string
	// A request may be counted after its reply has been sent.
	testprog.Eventually(t, "the tokens to be counted", func() bool {
		_, scrape = in.call("admin", "GET", "/metrics", "")
		return strings.Contains(scrape, "\nsluice_tokens_cached_total{")
	})
	_, scrape = in.call("admin", "GET", "/metrics", "")

	seen := regexp.MustCompile(`(?m)^# TYPE sluice_.*$`).FindAllString(scrape, -1)
	for _, series := range regexp.MustCompile(`(?m)^(sluice_\w+)\{(.*)\}`).FindAllStringSubmatch(scrape, -1) {
		for label := range strings.SplitSeq(series[2], ",") {
			seen = append(seen, series[1]+" "+label)
		}
	}
	wantRecorded(t, "metrics.txt", seen)
}

// wantRecorded fails for each line of a fixture that was not seen.
func wantRecorded(t *testing.T, fixture string, seen []string) {
	t.Helper()
	slices.Sort(seen)
	for _, line := range recorded(t, fixture, slices.Compact(seen)) {
		if !slices.Contains(seen, line) {
			t.Errorf("released, and now missing: %s", line)
		}
	}
}

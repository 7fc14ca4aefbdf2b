package httpreply_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// decide charges cost to a new limiter of 10 a minute, once for each cost, and
// returns the last decision.
func decide(t *testing.T, name string, costs ...int64) *engine.Decision {
	limiter := assert.Must(engine.NewLimiter(engine.Config{Name: name, Limits: []algorithm.Spec{{N: 10, Period: time.Minute}}}))
	var decision engine.Decision
	for _, cost := range costs {
		decision = assert.Must(engine.Allow(t.Context(), engine.Charge{Limiter: limiter, Key: "k", Cost: engine.Requests(cost)}))
	}
	return &decision
}

func expectHeaders(t *testing.T, h http.Header, want map[string]string) {
	t.Helper()
	for name, value := range want {
		assert.Equal(t, name, strings.Join(h.Values(name), " | "), value)
	}
}

func TestHeadersShowTheLimitThatBindsAndListAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := http.Header{}
		httpreply.Style{}.SetHeaders(h, decide(t, "roomy", 1), nil, decide(t, "spent", 10, 1))
		expectHeaders(t, h, map[string]string{
			"X-RateLimit-Limit":     "10",
			"X-RateLimit-Remaining": "0",
			"X-RateLimit-Reset":     "946684860",
			"RateLimit":             `"spent-60s";r=0;t=6`,
			"RateLimit-Policy":      `"roomy-60s";q=10;w=60, "spent-60s";q=10;w=60`,
			"Retry-After":           "6",
		})
	})
}

func TestAStyleLeavesOutHeadersButNeverRetryAfter(t *testing.T) {
	h := http.Header{}
	httpreply.Style{NoXRateLimit: true, NoRateLimit: true}.SetHeaders(h, decide(t, "api", 10, 1))
	if len(h) != 1 || h.Get("Retry-After") == "" {
		t.Errorf("got %v", h)
	}
}

func TestANameStaysTextInAHeader(t *testing.T) {
	h := http.Header{}
	httpreply.Style{}.SetHeaders(h, decide(t, "a\"b\r\né", 1))
	assert.Equal(t, "the policy", h.Get("RateLimit-Policy"), `"a\"b%0D%0A%C3%A9-60s";q=10;w=60`)
}

func TestARefusalsBodyIsWhatTheJSONPackageWrites(t *testing.T) {
	for _, message := range []string{"", "plain", `"quoted" \ <b>&`, "line\nbreak", "é\xff"} {
		refusal := httpreply.Refusal{Code: "CODE", Message: message, RetryAfter: 3, Limit: new(int64(0)), Window: "60s"}
		want := assert.Must(json.Marshal(map[string]any{"error": refusal}))
		assert.Equal(t, message, string(refusal.Body()), string(want)+"\n")
	}
}

func TestEachOutcomeHasItsStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		style := httpreply.Style{Message: "{limit} in {window}; wait {retry_after}"}
		over := style.Refusal(decide(t, "api", 10, 1))
		assert.Equal(t, "over the limit", over.Status, http.StatusTooManyRequests)
		assert.Equal(t, "its message", over.Message, "10 in 60s; wait 6")
		assert.Equal(t, "too costly", style.Refusal(decide(t, "api", 11)).Status, http.StatusRequestEntityTooLarge)
		assert.Equal(t, "no store", style.Refusal(&engine.Decision{Outcome: engine.Unavailable}).Status, http.StatusServiceUnavailable)
	})
}

func TestAWriterKeepsTheSetWithLessLeft(t *testing.T) {
	for theirs, want := range map[string]string{"3": "3", "50": "9", "unknown": "9"} {
		recorder := httptest.NewRecorder()
		w := httpreply.Style{}.NewWriter(recorder, decide(t, "api", 1))
		w.Header().Add("X-RateLimit-Remaining", theirs)
		w.Header().Add("RateLimit-Policy", `"theirs";q=5`)
		w.Header().Add("RateLimit-Policy", "5;w=1") // an older draft
		assert.Equal(t, "the status", w.Finish(), http.StatusOK)
		expectHeaders(t, recorder.Header(), map[string]string{
			"X-RateLimit-Remaining": want,
			"RateLimit-Policy":      `"api-60s";q=10;w=60, "theirs";q=5`,
		})
	}
}

func TestOnlyANamedOriginMaySendCredentials(t *testing.T) {
	allowed := []string{"https://app.example.com/", "*"}
	for origin, want := range map[string][2]string{
		"https://app.example.com": {"https://app.example.com", "true"},
		"https://other.example":   {"*", ""},
		"":                        {"", ""},
	} {
		h := http.Header{}
		httpreply.AllowOrigin(h, origin, allowed)
		expectHeaders(t, h, map[string]string{"Access-Control-Allow-Origin": want[0], "Access-Control-Allow-Credentials": want[1], "Vary": "Origin"})
	}
}

func TestReadJSONNamesWhatIsWrong(t *testing.T) {
	for body, want := range map[string]string{
		"":                        "it is empty",
		"[]":                      "it is not an object",
		`{"n":"1"}`:               `"n" cannot be a JSON string`,
		`{"m":1}`:                 `unknown field "m"`,
		`{"n":1} {}`:              "there is more after the object",
		strings.Repeat(" ", 2000): "over 1 KiB",
	} {
		var into struct {
			N int `json:"n"`
		}
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		refusal := httpreply.ReadJSON(httptest.NewRecorder(), r, 1024, &into)
		if refusal == nil || !strings.Contains(refusal.Message, want) {
			t.Errorf("%.20q: got %+v, want %q", body, refusal, want)
		}
	}
}

package feedback

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
)

func header(lines string) http.Header {
	h := http.Header{}
	for line := range strings.SplitSeq(lines, "|") {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
	return h
}

func TestReadings(t *testing.T) {
	now := time.Unix(1_800_000_000, 0) // 2027-01-15T08:00:00Z
	const s = time.Second
	window := []Reading{{Limit: 100, Remaining: 7, Reset: 30 * s}}
	for lines, want := range map[string][]Reading{
		"x-ratelimit-limit-requests: 500|x-ratelimit-remaining-requests: 499|x-ratelimit-reset-requests: 120ms|" +
			"x-ratelimit-limit-tokens: 30000|x-ratelimit-remaining-tokens: 15000|x-ratelimit-reset-tokens: 30s": {
			{Limit: 500, Remaining: 499, Reset: 120 * time.Millisecond, Full: true, Period: time.Minute},
			{Unit: algorithm.Tokens, Limit: 30000, Remaining: 15000, Reset: 30 * s, Full: true, Period: time.Minute},
		},
		"x-ratelimit-limit-requests: 50|x-ratelimit-remaining-requests: 49|x-ratelimit-reset-requests: 900ms": {
			{Limit: 50, Remaining: 49, Reset: 900 * time.Millisecond, Full: true},
		},
		"anthropic-ratelimit-output-tokens-limit: 8000|anthropic-ratelimit-output-tokens-remaining: 4000|anthropic-ratelimit-output-tokens-reset: 2027-01-15T08:00:31Z": {
			{Unit: algorithm.OutputTokens, Limit: 8000, Remaining: 4000, Reset: 31 * s, Full: true, Period: time.Minute},
		},
		"x-ratelimit-limit-req-minute: 60|x-ratelimit-remaining-req-minute: 3": {{Limit: 60, Remaining: 3, Full: true, Period: time.Minute}},

		"x-ratelimit-limit: 100|x-ratelimit-remaining: 7|x-ratelimit-reset: 1800000030":                                     window,
		"x-ratelimit-limit: 100|x-ratelimit-remaining: 7|x-ratelimit-reset: 1800000030000":                                  window,
		"x-ratelimit-limit: 100|x-ratelimit-remaining: 7.0|x-ratelimit-reset: 30":                                           window,
		"x-ratelimit-limit: 100|x-ratelimit-remaining: 7|x-ratelimit-reset: 1800003630|date: Fri, 15 Jan 2027 09:00:00 GMT": window,
		"ratelimit-limit: 100, 100;w=60|ratelimit-remaining: 7|ratelimit-reset: 30":                                         window,
		"ratelimit: limit=100, remaining=7, reset=30":                                                                       window,
		`ratelimit: "day";r=900;t=5000, "min";r=7;t=30|ratelimit-policy: "day";q=1000;w=86400, "min";q=100;w=60`:            window,

		`ratelimit: "b";r=0;t=30|ratelimit-policy: "b";q=100;qu="content-bytes"`: nil,
		"x-ratelimit-limit-requests: -1|x-ratelimit-remaining-requests: -1":      nil,
		"x-ratelimit-remaining: Inf":                                             nil,
		"x-ratelimit-remaining: 0|x-ratelimit-reset: 4000000000":                 nil,
		"x-ratelimit-remaining: 0|x-ratelimit-reset: 1e308":                      nil,
		"ratelimit: ;;,,=": nil,
	} {
		if got := Readings(header(lines), now); !slices.Equal(got, want) {
			t.Errorf("%s\ngot  %+v\nwant %+v", lines, got, want)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for lines, want := range map[string]time.Duration{
		"retry-after: 2|retry-after-ms: 1200":                                            1200 * time.Millisecond,
		"retry-after: 2|retry-after-ms: soon":                                            2 * time.Second,
		"retry-after: Fri, 15 Jan 2027 07:00:00 GMT":                                     0,
		"retry-after: Fri, 15 Jan 2027 07:00:10 GMT|date: Fri, 15 Jan 2027 07:00:00 GMT": 10 * time.Second,
		"retry-after: NaN": 0,
		"retry-after: -3":  0,
	} {
		if got, _ := RetryAfter(header(lines), now); got != want {
			t.Errorf("%s: got %v, want %v", lines, got, want)
		}
	}
}

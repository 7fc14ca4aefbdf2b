package llmapi

import (
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/httpreply"
)

func TestRefusalsInEachDialect(t *testing.T) {
	e := &httpreply.Refusal{Status: 429, Code: "RATE_LIMIT_EXCEEDED", Message: `"Wait"`, Unit: algorithm.InputTokens}
	for api, want := range map[API]string{
		Chat:     `{"error":{"code":"rate_limit_exceeded","message":"\"Wait\"","param":null,"type":"tokens"}}`,
		Messages: `{"error":{"message":"\"Wait\"","type":"rate_limit_error"},"type":"error"}`,
		Mistral:  `{"code":"rate_limit_exceeded","message":"\"Wait\"","object":"error","param":null,"type":"rate_limited"}`,
		Gemini:   `{"error":{"code":429,"message":"\"Wait\"","status":"RESOURCE_EXHAUSTED"}}`,
	} {
		if got := string(api.ErrorBody(e)); got != want {
			t.Errorf("%v: got %s, want %s", api, got, want)
		}
	}
}

func TestLimitHeadersShowTheLimitWithLeastLeft(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	h := http.Header{"X-Ratelimit-Remaining-Tokens": {"-1"}}
	for _, api := range []API{Chat, Messages, Gemini} {
		api.SetLimit(h, "input-tokens", 100, 40, 1500*time.Millisecond+1, now)
		api.SetLimit(h, "input-tokens", 900, 41, time.Hour, now)
	}
	want := http.Header{
		"X-Ratelimit-Limit-Tokens":                   {"100"},
		"X-Ratelimit-Remaining-Tokens":               {"40"},
		"X-Ratelimit-Reset-Tokens":                   {"1.501s"},
		"Anthropic-Ratelimit-Input-Tokens-Limit":     {"100"},
		"Anthropic-Ratelimit-Input-Tokens-Remaining": {"40"},
		"Anthropic-Ratelimit-Input-Tokens-Reset":     {"2030-01-02T03:04:07Z"},
	}
	if !reflect.DeepEqual(h, want) {
		t.Errorf("got %v, want %v", h, want)
	}
}

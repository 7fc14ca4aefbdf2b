package rules_test

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestARuleHasItsOwnRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, `
message: Slow down.
rules:
  - {name: rate, match: {paths: [/both, /rate]}, key: path, limits: 1/m}
  - name: quota
    match: {paths: /both}
    limits: 1/d
    refusal: {status: 402, code: QUOTA_SPENT, message: "<{limit}> renews in {retry_after} s."}
  - {name: hidden, match: {paths: /hidden}, private: true, scope: instance, limits: 1/m, refusal: {status: 503}}
  - {name: closed, match: {paths: /closed}, limits: 0/m, refusal: {status: 403, message: "In {retry_after} s."}}
  - {name: costly, match: {paths: /costly}, cost: 2, limits: 1/m, refusal: {status: 402}}
  - {name: chat, match: {paths: /v1/*}, llm: {}, limits: 1/d, refusal: {status: 402, code: QUOTA_SPENT}}`)
		const prompt = ` {"model":"m","max_tokens":1,"messages":[]}`
		for _, c := range []struct {
			line   string
			status int
			want   string
		}{
			{"GET /rate", 429, `{"code":"RATE_LIMIT_EXCEEDED","message":"Slow down.","retry_after":60,"limit":1,"window":"60s","rule":"rate"}`},
			{"GET /both", 402, `{"code":"QUOTA_SPENT","message":"\u003c1\u003e renews in 86400 s.","retry_after":86400,"limit":1,"window":"86400s","rule":"quota"}`},
			{"GET /hidden", 503, `{"code":"RATE_LIMIT_EXCEEDED","message":"Slow down.","retry_after":60,"limit":1,"window":"60s"}`},
			{"GET /closed", 403, "No requests are allowed."},
			{"GET /costly", 413, "COST_EXCEEDS_LIMIT"},
			{"POST /v1/chat/completions" + prompt, 402, `"code":"quota_spent","message":"Slow down.","param":null,"rule":"chat","type":"insufficient_quota"`},
			{"POST /v1/messages" + prompt, 402, `"rule":"chat","type":"billing_error"`},
		} {
			s.send(c.line)
			if body := s.expect(c.status, c.line).Body.String(); !strings.Contains(body, c.want) {
				t.Errorf("%s: got %s, want %s", c.line, body, c.want)
			}
		}
		s.shows(s.send("GET /both"), "Retry-After: 86400")
	})
}

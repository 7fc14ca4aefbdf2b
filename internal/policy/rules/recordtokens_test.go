package rules_test

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/testkit/assert"
)

const meteringRules = listedClients + `
rules:
  - {name: chat, match: {paths: /chat/*}, key: client, limits: [{rate: 9000/h, unit: tokens}], overrides: {eve: unlimited}}
  - {name: meter, match: {paths: /meter/*}, limits: unlimited, llm: {stream_usage: true}}
  - {name: calls, match: {paths: /calls/*}, limits: 9/h, llm: {api: openai-chat}}
  - {name: other, match: {paths: /other/*, models: [large]}, limits: [{rate: 9000/h, unit: tokens}]}
  - {name: plain, match: {paths: /plain/*}, limits: 9/h}`

// The API echoes the body, so a request holds the usage of its own reply.
const callWithUsage = `/v1/chat/completions {"model":"m","usage":{"prompt_tokens":7,"completion_tokens":3}}`

func newLedgerSite(t *testing.T) (*site, *journal) {
	j := new(journal)
	options := rules.Options{Logger: slog.New(slog.DiscardHandler), Sinks: []observe.Sink{j}, AllTokens: true}
	return newSiteWith(t, meteringRules, options), j
}

func TestTokensAreRecordedWhereverARuleMeters(t *testing.T) {
	s, j := newLedgerSite(t)
	for _, path := range []string{"/chat", "/meter", "/calls", "/other", "/plain"} {
		s.send("POST "+path+callWithUsage, asEve)
	}
	j.expect(t,
		"eve 200 m {7 3 0} admitted",
		"eve 200 m {7 3 0} admitted",
		"eve 200 m calls=1 {7 3 0} admitted",
		"eve 200 m admitted",
		"eve 200 plain=1 admitted",
	)
}

func TestOnlyALedgerAsksForTheUsageOfAnUnlimitedStream(t *testing.T) {
	withLedger, _ := newLedgerSite(t)
	without, _ := newRecordedSite(t, meteringRules)
	for s, want := range map[*site]bool{withLedger: true, without: false} {
		sent := s.send(`POST /chat/v1/chat/completions {"model":"m","stream":true}`, asEve).Body.String()
		assert.Equal(t, "usage is asked for", strings.Contains(sent, "include_usage"), want)
	}
}

func TestTokensThatTheReplyDoesNotStateAreMarked(t *testing.T) {
	s, j := newLedgerSite(t)
	const call = `POST /chat/v1/chat/completions {"model":"m","messages":[{"role":"user","content":"hello"}]}`
	for _, client := range []string{asAnn, asEve} {
		s.send(call, client)
		assert.Equal(t, "has input", j.last.Tokens.Input > 0, true)
		assert.Equal(t, "estimated", j.last.Tokens.Estimated, true)
		s.send(call, client, "X-Status: 500")
		assert.Equal(t, "tokens of a failed call", j.last.Tokens, observe.Tokens{})
	}
}

func TestStatedTokensAreRecorded(t *testing.T) {
	tokens := &rules.Cost{Tokens: &rules.Tokens{Input: 7, Output: 3}}
	amount := &rules.Cost{Amount: new(int64(5))}
	for cost, want := range map[*rules.Cost]observe.Tokens{tokens: {Input: 7, Output: 3}, amount: {Input: 5}} {
		for _, mode := range []rules.Mode{rules.Spend, rules.AfterTheFact} {
			s, j := newLedgerSite(t)
			ask := func(r rules.Request) observe.Tokens {
				r.Mode = mode
				r.Cost = cost
				s.Current().Admit(t.Context(), &r).Finish(t.Context(), 0)
				return j.last.Tokens
			}
			named := func(client string) rules.Request {
				return rules.Request{Named: &rules.Named{Rule: "chat", Key: rules.Key{"": client}}}
			}
			described := func(path string) rules.Request {
				return rules.Request{Method: "POST", Path: path, Header: http.Header{"X-Api-Key": {"eve-key"}}}
			}
			assert.Equal(t, "limited", ask(named("ann")), want)
			assert.Equal(t, "under the rule", j.last.Verdicts[0].Tokens, want)
			assert.Equal(t, "unlimited, by name", ask(named("eve")), want)
			assert.Equal(t, "unlimited, by path", ask(described("/chat/a")), want)
			assert.Equal(t, "not metered", ask(described("/plain/a")), observe.Tokens{})
		}
	}
}

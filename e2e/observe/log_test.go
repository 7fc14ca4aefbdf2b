package observe_test

import (
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/assert"
)

// linesOf returns the lines of a request log by their request ids.
func linesOf(t *testing.T, log string) map[string]string {
	lines := map[string]string{}
	for line := range strings.Lines(log) {
		assert.Equal(t, "is JSON: "+line, gjson.Valid(line), true)
		id := gjson.Get(line, "request_id").Str
		assert.Equal(t, "an earlier line of "+id, lines[id], "")
		lines[id] = line
	}
	return lines
}

func TestTheLogHasEachRequestAndNoSecret(t *testing.T) {
	t.Parallel()
	var stdout strings.Builder
	i := serve(t, setup{policy: basePolicy + "log: {requests: all}\n", stdout: &stdout})
	i.get("/secret-path?secret-query", asAcme, "X-Request-Id: plain", "X-Status: 404")
	i.get("/closed/secret-path?token=secret-token", asAcme, "X-Request-Id: refused")
	i.get("/broken", "X-Request-Id: failed")
	send(t, i.gateway+chatPath, chatBody, "X-Request-Id: chat")
	send(t, i.decide+"/v1/check", `{"rule":"closed","key":"secret-token"}`, "X-Request-Id: check")
	send(t, i.decide+"/v1/check", `{"rule":"api","key":"acme","peek":true}`, "X-Request-Id: peek")
	i.forwardAuth("/v1/forward-auth", "/secret-path", asAcme, "X-Request-Id: caddy")
	i.askAsEnvoy(nil, "path=/secret-path", "x-request-id=envoy")
	i.stop()

	want := map[string]string{
		"plain":   `"door":"gateway","method":"GET","address":"127.0.0.1","client":"acme","plan":"pro","outcome":"allowed","status":404,"rules":\["api"\].*"upstream_ms":`,
		"refused": `"outcome":"refused","status":429,"code":"RATE_LIMIT_EXCEEDED","rule":"closed","limit":"3600s"`,
		"failed":  `"outcome":"allowed","status":502,"code":"UPSTREAM_UNAVAILABLE"`,
		"chat":    `"status":200,.*"model":"small","input_tokens":\d+,"output_tokens":3`,
		"check":   `"door":"check",.*"outcome":"refused"`,
		"caddy":   `"door":"forward-auth","method":"GET","address":"203.0.113.7","client":"acme"`,
		"envoy":   `"door":"envoy",.*"outcome":"allowed"`,
	}
	lines := linesOf(t, stdout.String())
	assert.Equal(t, "lines", len(lines), len(want))
	for id, pattern := range want {
		wantMatch(t, lines[id], pattern)
	}
	assert.Equal(t, "a secret in "+stdout.String(), strings.Contains(stdout.String(), "secret"), false)
}

func TestAReloadTurnsOnTheLogOfRefusals(t *testing.T) {
	t.Parallel()
	var stdout strings.Builder
	i := serve(t, setup{policy: basePolicy, stdout: &stdout})
	i.get("/closed/a", "X-Request-Id: before")
	i.writePolicy(basePolicy + "log: {requests: refused}\n")
	i.WaitOutput("policy reloaded")
	i.get("/", "X-Request-Id: admitted", "X-Status: 429")
	made := i.get("/closed/a").header("X-Request-Id")
	i.stop()

	lines := linesOf(t, stdout.String())
	assert.Equal(t, "lines of "+stdout.String(), len(lines), 1)
	wantMatch(t, lines[made], `"rule":"closed"`)
}

func TestRequestsGoOnWhenTheLogIsNotRead(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	assert.NoError(t, err)
	defer reader.Close()
	i := serve(t, setup{policy: basePolicy + "log: {requests: all}\n", stdout: writer})
	assert.NoError(t, writer.Close())

	// Together their lines are more than a pipe holds.
	for range 400 {
		assert.Equal(t, "status", i.get("/closed/a", "X-Request-Id: "+strings.Repeat("x", 128)).StatusCode, 429)
	}
	assert.NoError(t, reader.Close())
	i.awaitMetrics(`request_log_dropped_total [1-9]\d*`)
	i.WaitOutput("the request log cannot be written")
	assert.Equal(t, "status without a reader", i.get("/").StatusCode, 200)
	i.stop()
}

package admin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/llm/fakellm"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const token = "admin-secret-token"

// A program is the sluice binary, serving a policy.
type program struct {
	*testprog.Process
	t                    *testing.T
	file, gateway, admin string
}

func command(t *testing.T, token string, args ...string) *exec.Cmd {
	cmd := exec.Command(testprog.Sluice(t), args...)
	cmd.Env = append(os.Environ(), "SLUICE_ADMIN_TOKEN="+token)
	return cmd
}

func start(t *testing.T, policy string) *program {
	p := &program{t: t, file: filepath.Join(t.TempDir(), "policy.yaml")}
	if err := os.WriteFile(p.file, []byte("listen: 127.0.0.1:0\n"+policy), 0o600); err != nil {
		t.Fatal(err)
	}
	p.Process = testprog.Start(t, command(t, token, "serve", "--config", p.file))
	p.gateway = p.WaitOutput(`listener=gateway url=(\S+)\s`)[1]
	p.admin = p.WaitOutput(`listener=admin url=(\S+)\s`)[1]
	return p
}

// call sends a GET, or a POST if there is a body.
func (p *program) call(url, body string) (int, string) {
	p.t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(p.t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	r.Header.Set("Content-Type", "application/json")
	if strings.HasPrefix(url, p.admin+"/") {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		p.t.Fatal(err)
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return reply.StatusCode, string(text)
}

func (p *program) status(url string) int {
	p.t.Helper()
	status, _ := p.call(url, "")
	return status
}

func upstream(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func manual(t *testing.T, language string) string {
	text, err := os.ReadFile(filepath.Join(testprog.Root(), "docs", "operations.md"))
	if err != nil {
		t.Fatal(err)
	}
	return string(regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(text)[1])
}

func TestTheManualsPolicyAndCommandsWork(t *testing.T) {
	t.Parallel()
	api := upstream(t, http.NotFoundHandler())
	p := start(t, strings.NewReplacer("0.0.0.0:9090", "127.0.0.1:0", "http://127.0.0.1:3000", api, "10s", "0s", "${ACME_KEY}", "acme-key").Replace(manual(t, "yaml")))

	// The manual's client has usage to reset.
	request := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, p.gateway, nil))
	request.Header.Set("X-API-Key", "acme-key")
	for range 10 { // enough to outlast a slow machine, at one back every 3.6 s
		assert.NoError(t, assert.Must(http.DefaultClient.Do(request)).Body.Close())
	}

	figures := regexp.MustCompile(`(?m)requests .*$`)
	sessions := strings.Split(manual(t, "console"), "$ sluice ")[1:]
	for _, session := range sessions {
		line, want, _ := strings.Cut(session, "\n")
		got, err := command(t, token, append(strings.Fields(line), "--admin", p.admin)...).CombinedOutput()
		if err != nil || figures.ReplaceAllString(string(got), "") != figures.ReplaceAllString(want, "") {
			t.Errorf("sluice %s: %v\n%s", line, err, got)
		}
	}
	if len(sessions) != 2 {
		t.Errorf("found %d commands in the manual", len(sessions))
	}
}

func TestUsageAndResetFromATerminal(t *testing.T) {
	t.Parallel()
	api := upstream(t, http.NotFoundHandler())
	p := start(t, "upstream: "+api+`
admin: {listen: "127.0.0.1:0", token: "${SLUICE_ADMIN_TOKEN}"}
rules:
  - {name: api, limits: [3/10h]}
  - {name: pair, key: [ip, method], limits: [5/10h]}
  - {name: all, key: global, limits: [7/10h]}`)
	p.status(p.gateway)
	for _, c := range []struct {
		args, token string
		exit        int
		want        string
	}{
		{"usage api 127.0.0.1", token, 0, `36000s +requests +2 +3 +3h\d+m`},
		{"usage pair ip=127.0.0.1 method=GET --json", token, 0, `"remaining":4`},
		{"reset pair method=GET ip=127.0.0.1", token, 0, `requests +5 +5 +-`},
		{"usage all", token, 0, `requests +6 +7`},
		{"reset all", token, 0, `requests +7 +7`},
		{"reset api 127.0.0.1", "", 1, "set SLUICE_ADMIN_TOKEN"},
		{"reset api 127.0.0.1", token, 0, `reset on this instance(?s:.*)requests +3 +3`},
		{"usage apl acme", token, 2, `no rule "apl"`},
		{"usage pair 127.0.0.1 GET", token, 2, "PART=VALUE"},
		{"usage", token, 2, "name a rule"},
		{"usage api 127.0.0.1 --admin ftp://127.0.0.1", token, 2, "host:port"},
		{"usage api 127.0.0.1 --admin " + api, "", 1, "not as an admin listener"},
	} {
		args := strings.Fields(c.args)
		cmd := command(t, c.token, append([]string{args[0], "--admin", strings.TrimPrefix(p.admin, "http://")}, args[1:]...)...)
		out, _ := cmd.CombinedOutput()
		if exit := cmd.ProcessState.ExitCode(); exit != c.exit || !regexp.MustCompile(c.want).Match(out) {
			t.Errorf("sluice %s: exit %d, want %d with %s:\n%s", c.args, exit, c.exit, c.want, out)
		}
	}

	// More than the log lets through of any other message.
	for range 30 {
		p.call(p.admin+"/v1/reset", `{"rule":"api","key":"192.0.2.1"}`)
	}
	p.WaitOutput(`(?s)(usage reset" rule=api key=192.0.2.1.*){30}`)
}

func TestWhileDrainingItServesButIsNotReady(t *testing.T) {
	t.Parallel()
	p := start(t, "upstream: "+upstream(t, http.NotFoundHandler())+`
shutdown_delay: 5m
admin: {listen: "127.0.0.1:0"}
rules: [{name: api, limits: [9/s]}]`)
	defer p.Kill()
	if ready := p.status(p.admin + "/readyz"); ready != http.StatusOK {
		t.Errorf("/readyz is %d at the start", ready)
	}
	p.Signal(syscall.SIGTERM)
	testprog.Eventually(t, "/readyz to fail", func() bool { return p.status(p.admin+"/readyz") == http.StatusServiceUnavailable })
	http.DefaultClient.CloseIdleConnections()
	if health, served := p.status(p.admin+"/healthz"), p.status(p.gateway); health != http.StatusOK || served != http.StatusNotFound {
		t.Errorf("/healthz is %d, and the gateway gives %d in place of the upstream's 404", health, served)
	}
}

func TestItDoesNotStartBeyondLoopbackWithoutAToken(t *testing.T) {
	t.Parallel()
	api := upstream(t, http.NotFoundHandler())
	p := testprog.Start(t, command(t, "", "serve", "--listen", "127.0.0.1:0", "--upstream", api, "--limit", "1/s", "--admin", "0.0.0.0:0"))
	if exit := p.Wait(); exit != 2 || !strings.Contains(p.Output(), "token") {
		t.Errorf("exit %d: %s", exit, p.Output())
	}
}

func TestTokensUpstreamsAndReloadsReachTheMetrics(t *testing.T) {
	t.Parallel()
	model := &fakellm.Provider{}
	down := upstream(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	p := start(t, `
admin: {listen: "127.0.0.1:0"}
rules: [{name: chat, match: {paths: [/v1/*]}, limits: [{rate: 100000/h, unit: tokens}]}]
upstreams:
  - {match: {paths: [/v1/*]}, cache: {ttl: 1h}, targets: [{url: "`+down+`", api: openai}, {url: "`+upstream(t, model)+`", api: openai}]}
  - {retries: 1, max_wait: 1s, targets: [{url: "`+down+`"}]}`)
	for range 2 {
		request := `{"model":"gpt-4o","temperature":0,"messages":[{"role":"user","content":"Hello"}]}`
		if status, reply := p.call(p.gateway+"/v1/chat/completions", request); status != http.StatusOK {
			t.Fatalf("%d %s", status, reply)
		}
	}
	p.status(p.gateway + "/other")
	p.Signal(syscall.SIGHUP)
	for _, series := range []string{
		`tokens_reserved_total{rule="chat"}`, `tokens_used_total{direction="input",rule="chat"}`, `tokens_used_total{direction="output",rule="chat"}`,
		`retries_total`, `fallbacks_total`, `cache_lookups_total{result="hit"}`, `cache_lookups_total{result="miss"}`,
		`reloads_total{result="success"}`, `keys`,
	} {
		testprog.Eventually(t, series+" to rise", func() bool {
			_, metrics := p.call(p.admin+"/metrics", "")
			return regexp.MustCompile(`\nsluice_` + regexp.QuoteMeta(series) + ` [1-9]`).MatchString(metrics)
		})
	}
}

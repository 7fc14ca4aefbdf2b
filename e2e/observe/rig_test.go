// Package observe_test checks request ids, the request log, traces and the
// server's metrics through the built program.
package observe_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/internal/llm/fakellm"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/httppath"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const (
	basePolicy = `
listen: 127.0.0.1:0
upstream: ${API}
admin: {listen: "127.0.0.1:0"}
decide: {listen: "127.0.0.1:0", envoy: "127.0.0.1:0"}
clients:
  list: [{id: acme, api_key: secret-key, plan: pro}]
rules:
  - {name: api, key: client, limits: [1000000/s]}
  - {name: closed, match: {paths: [/closed/*, /v1/messages]}, key: "query:token", limits: [0/h]}
  - {name: queue, match: {paths: [/queue]}, key: "query:pair", limits: [{rate: 5/s, algorithm: leaky-bucket}]}
  - {name: chat, match: {paths: [/v1/*]}, limits: [{rate: 9000/h, unit: tokens}]}
`
	asAcme   = "X-API-Key: secret-key"
	chatPath = "/v1/chat/completions"
	chatBody = `{"model":"small","max_tokens":3,"messages":[{"role":"user","content":"a secret-prompt"}]}`
)

func TestMain(m *testing.M) { httppath.RunOnEach(m) }

// newAPI shows in Saw-* headers what reached it. X-Status and X-Own-Id set its
// status and its own request id. It hangs up on /broken.
func newAPI() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/", new(fakellm.Provider))
	mux.HandleFunc("/broken", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"X-Request-Id", "Traceparent", "Tracestate", "Baggage"} {
			w.Header()["Saw-"+name] = r.Header[name]
		}
		w.Header()["X-Request-Id"] = r.Header["X-Own-Id"]
		if status, err := strconv.Atoi(r.Header.Get("X-Status")); err == nil {
			w.WriteHeader(status)
		}
	})
	return mux
}

// An instance is one run of sluice serve, in front of newAPI.
type instance struct {
	*testprog.Process
	t                             *testing.T
	policyFile                    string
	gateway, admin, decide, envoy string
}

// setup is how an instance differs from the plain one.
type setup struct {
	policy string
	env    []string
	stdout io.Writer
}

func serve(t *testing.T, s setup) *instance {
	api := httptest.NewServer(newAPI())
	t.Cleanup(api.Close)
	i := &instance{t: t, policyFile: filepath.Join(t.TempDir(), "policy.yaml")}
	i.writePolicy(s.policy)

	cmd := exec.Command(testprog.Sluice(t), "serve", "--config", i.policyFile)
	// The machine's own collector must get nothing.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "OTEL_") })
	cmd.Env = append(append(cmd.Env, "API="+api.URL), s.env...)
	cmd.Stdout = s.stdout
	i.Process = testprog.Start(t, cmd)
	address := func(listener string) string {
		return i.WaitOutput(`listener=` + listener + ` url=\w+://([\d.:]+)\n`)[1]
	}
	i.gateway = "http://" + address("gateway")
	i.admin = "http://" + address("admin")
	i.decide = "http://" + address("decide")
	i.envoy = address("envoy")
	return i
}

func (i *instance) writePolicy(text string) {
	assert.NoError(i.t, os.WriteFile(i.policyFile, []byte(text+httppath.PolicyLine()), 0o600))
}

// stop ends the instance, which first writes its last lines and spans.
func (i *instance) stop() {
	i.t.Helper()
	i.Signal(syscall.SIGTERM)
	assert.Equal(i.t, "exit code", i.Wait(), 0)
}

type reply struct {
	*http.Response
	body string
}

// header joins the values, so that a second one shows.
func (r reply) header(name string) string { return strings.Join(r.Header.Values(name), " | ") }

// send makes a GET, or a POST if there is a body.
func send(t *testing.T, url, body string, headers ...string) reply {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request := assert.Must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	assert.NoError(t, err)
	defer response.Body.Close()
	return reply{response, string(assert.Must(io.ReadAll(response.Body)))}
}

func (i *instance) get(path string, headers ...string) reply {
	i.t.Helper()
	return send(i.t, i.gateway+path, "", headers...)
}

func (i *instance) forwardAuth(route, path string, headers ...string) reply {
	i.t.Helper()
	return send(i.t, i.decide+route, "", append(headers, "X-Forwarded-Uri: "+path, "X-Forwarded-For: 203.0.113.7")...)
}

// askAsEnvoy sends a descriptor for each entry "KEY=VALUE".
func (i *instance) askAsEnvoy(md metadata.MD, entries ...string) *rls.RateLimitResponse {
	i.t.Helper()
	conn := assert.Must(grpc.NewClient(i.envoy, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	request := new(rls.RateLimitRequest)
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, "=")
		descriptor := &ratelimit.RateLimitDescriptor{Entries: []*ratelimit.RateLimitDescriptor_Entry{{Key: key, Value: value}}}
		request.Descriptors = append(request.Descriptors, descriptor)
	}
	response, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(metadata.NewOutgoingContext(i.t.Context(), md), request)
	assert.NoError(i.t, err)
	return response
}

// awaitMetrics waits until /metrics has a line that matches each pattern.
func (i *instance) awaitMetrics(patterns ...string) {
	i.t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile(`(?m)^sluice_` + pattern + `$`)
		testprog.Eventually(i.t, "the metric "+pattern, func() bool { return line.MatchString(send(i.t, i.admin+"/metrics", "").body) })
	}
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("want %s in:\n%s", pattern, text)
	}
}

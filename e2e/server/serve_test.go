package server_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func TestFlagsLimitRealTraffic(t *testing.T) {
	upstream := startAPI(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints) // must not wipe the limit headers
		w.Header().Set("X-RateLimit-Remaining", "500")
		w.WriteHeader(http.StatusCreated)
	})
	p := startServe(t, "--listen", "127.0.0.1:0", "--upstream", upstream, "--limit", "2/h", "--limit", "20/m", "--key", "header:X-User")
	for _, want := range []string{"201 Created 1", "201 Created 0", "429 Too Many Requests 0"} {
		r, err := http.NewRequest(http.MethodGet, p.url, nil)
		assert.NoError(t, err)
		r.Header.Set("X-User", "ann")
		reply, err := http.DefaultClient.Do(r)
		assert.NoError(t, err)
		assert.Equal(t, "reply", reply.Status+" "+strings.Join(reply.Header.Values("X-RateLimit-Remaining"), ","), want)
		assert.Equal(t, "has a code", strings.Contains(readAll(t, reply.Body), "RATE_LIMIT_EXCEEDED"), reply.StatusCode == http.StatusTooManyRequests)
		reply.Body.Close()
	}
	assert.Equal(t, "another user", p.status("/", "X-User: bob"), http.StatusEarlyHints)
	assert.Equal(t, "warned of a key that can be invented", strings.Contains(p.Output(), "callers can invent"), true)
	assert.Equal(t, "warned of a quota in memory", strings.Contains(p.Output(), "a restart renews it"), false)
}

func TestOnlyATrustedProxyNamesTheClient(t *testing.T) {
	upstream := startAPI(t, saying("ok"))
	for trusted, want := range map[string]int{"127.0.0.1": http.StatusOK, "192.0.2.0/24": http.StatusTooManyRequests} {
		p := startServe(t, "--listen", "127.0.0.1:0", "--upstream", upstream, "--limit", "1/h", "--trusted-proxy", trusted, "--trusted-proxy", "::1")
		assert.Equal(t, "first", p.status("/", "X-Forwarded-For: 203.0.113.1"), http.StatusOK)
		assert.Equal(t, "trusting "+trusted, p.status("/", "X-Forwarded-For: 203.0.113.2"), want)
	}
}

func TestClientCannotHaveItsIdentityRemoved(t *testing.T) {
	p := startPolicy(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Client")+r.Header.Get("X-Hop"))
	}, roomy+"clients: {list: [{id: acme, api_key: key-of-acme-for-tests}], forward: {id: X-Client}}")
	_, body := p.get("/", "X-API-Key: key-of-acme-for-tests", "X-Hop: 1", "Connection: X-Client, X-Hop")
	assert.Equal(t, "the upstream saw", body, "acme")
}

func TestDeadUpstreamCannotFloodTheLog(t *testing.T) {
	p := startServe(t, "--listen", "127.0.0.1:0", "--upstream", "http://"+testprog.FreeAddr(t), "--limit", "10000/d", "--log-format", "json")
	const requests = 200
	for range requests {
		reply, _ := p.get("/?key=secret", "Authorization: Bearer secret", "Connection: close")
		assert.Equal(t, "status", reply.StatusCode, http.StatusBadGateway)
		assert.Equal(t, "limit", reply.Header.Get("X-RateLimit-Limit"), "10000")
	}
	p.Stop()
	log := p.Output()
	for line := range strings.Lines(log) {
		assert.Equal(t, "JSON in "+line, json.Valid([]byte(line)), true)
	}
	if n := strings.Count(log, "did not answer"); n < 10 || n >= requests/2 {
		t.Errorf("%d lines for %d failures", n, requests)
	}
	assert.Equal(t, "a secret in the log", strings.Contains(log, "secret"), false)
	assert.Equal(t, "warnings of a quota in memory", strings.Count(log, "a restart renews it"), 1)
}

func TestTLSWithHTTP2(t *testing.T) {
	donor := httptest.NewUnstartedServer(nil) // of a certificate, and a client that trusts it
	donor.EnableHTTP2 = true
	donor.StartTLS()
	defer donor.Close()
	pair, file := donor.TLS.Certificates[0], filepath.Join(t.TempDir(), "both.pem")
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	assert.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	assert.NoError(t, os.WriteFile(file, text, 0o600))

	upstream := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Forwarded-Proto")+" "+readAll(t, r.Body))
	})
	p := startServe(t, "--listen", "127.0.0.1:0", "--upstream", upstream, "--limit", "5/h", "--tls-cert", file, "--tls-key", file)
	reply, err := donor.Client().Post(p.url, "text/plain", strings.NewReader("hello"))
	assert.NoError(t, err)
	defer reply.Body.Close()
	assert.Equal(t, "reply", reply.Proto+" "+readAll(t, reply.Body)+" "+reply.Header.Get("X-RateLimit-Remaining"), "HTTP/2.0 https hello 4")
}

func TestReloadMovesTheUpstreamAndKeepsUsage(t *testing.T) {
	const limit = "rules: [{name: api, limits: [3/h]}]"
	file := writePolicy(t, filepath.Join(t.TempDir(), "policy.yaml"), startAPI(t, saying("old")), limit)
	p := startServe(t, "--config", file)
	check := func(want string) {
		t.Helper()
		reply, body := p.get("/")
		assert.Equal(t, "reply", body+" "+reply.Header.Get("X-RateLimit-Remaining"), want)
	}
	p.Signal(syscall.SIGHUP)
	p.WaitOutput("policy reloaded")
	check("old 2")

	writePolicy(t, file, startAPI(t, saying("new")), limit)
	p.WaitOutput("(?s)policy reloaded.*policy reloaded")
	check("new 1")

	writePolicy(t, file, "not a URL", limit)
	p.WaitOutput("was not reloaded")
	check("new 0")
}

func TestPortInUse(t *testing.T) {
	taken := startAPI(t, saying(""))
	p := testprog.Start(t, exec.Command(testprog.Sluice(t), "serve", "--listen", strings.TrimPrefix(taken, "http://"), "--upstream", "http://127.0.0.1:1", "--limit", "1/s"))
	assert.Equal(t, "exit code", p.Wait(), 1)
	p.WaitOutput(`^sluice: cannot open the gateway listener on [\d.:]+: the port is in use; .*\n$`)
}

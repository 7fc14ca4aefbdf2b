package released_test

import (
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

var record = flag.String("record", "", "the released `binary`, to write the fixtures of routes, metrics and Redis with")

// An instance is the program, serving a policy of the fixtures.
type instance struct {
	*testprog.Process
	t *testing.T
}

func serve(t *testing.T, policy, redisURL string, upstream http.HandlerFunc) instance {
	api := httptest.NewServer(upstream)
	t.Cleanup(api.Close)
	binary := *record
	if binary == "" {
		binary = testprog.Sluice(t)
	}
	cmd := exec.Command(binary, "serve", "--config", filepath.Join(fixtures, policy))
	cmd.Env = append(os.Environ(), "UPSTREAM="+api.URL, "REDIS="+redisURL)
	return instance{testprog.Start(t, cmd), t}
}

// request makes a request of the listed client, as a trusted proxy would pass it on.
func (in instance) request(listener, method, path, body string) *http.Request {
	url := in.WaitOutput(`listener=` + listener + ` url=(\S+)\s`)[1]
	r := assert.Must(http.NewRequestWithContext(in.t.Context(), method, url+path, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("X-API-Key", "the-key-of-acme-for-tests")
	r.Header.Set("X-Team", "blue")
	r.Header.Set("X-Forwarded-For", "192.0.2.1")
	r.Header.Set("X-Forwarded-Uri", "/api")
	return r
}

func (in instance) call(listener, method, path, body string) (*http.Response, string) {
	in.t.Helper()
	reply, err := http.DefaultClient.Do(in.request(listener, method, path, body))
	assert.NoError(in.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	assert.NoError(in.t, err)
	return reply, string(text)
}

// recorded returns the lines of a fixture. With -record, it first writes seen there.
func recorded(t *testing.T, name string, seen []string) []string {
	if *record != "" {
		assert.NoError(t, os.WriteFile(filepath.Join(fixtures, name), []byte(strings.Join(seen, "\n")+"\n"), 0o644))
	}
	return fixtureLines(t, name)
}

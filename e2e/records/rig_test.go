// Package records_test checks the ledger and the refusals through the built program.
package records_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/database/records"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// always is a query for all time, so that no test minds a new month.
const always = "from=2020-01-01&to=2200-01-01"

// startAPI answers /broken with 500, and all else with 200.
func startAPI(t *testing.T) string {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(api.Close)
	return api.URL
}

func writePolicy(t *testing.T, upstream, rest string) string {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	text := "listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0'}\ndecide: {listen: '127.0.0.1:0'}\nupstream: " + upstream + "\n" + rest
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// An instance is one run of sluice serve.
type instance struct {
	*testprog.Process
	t                      *testing.T
	gateway, admin, decide string
}

func launch(t *testing.T, policy string) *testprog.Process {
	return testprog.Start(t, exec.Command(testprog.Sluice(t), "serve", "--config", policy))
}

func awaitListening(t *testing.T, p *testprog.Process) *instance {
	url := func(listener string) string {
		return p.WaitOutput(`listener=` + listener + ` url=(http://[\d.:]+)\n`)[1]
	}
	return &instance{p, t, url("gateway"), url("admin"), url("decide")}
}

func serve(t *testing.T, policy string) *instance { return awaitListening(t, launch(t, policy)) }

// fetch sends a GET with an API key, if there is one. Any goroutine may call it.
func fetch(t *testing.T, url, key string) (status int, body string) {
	request := assert.Must(http.NewRequest(http.MethodGet, url, nil))
	if key != "" {
		request.Header.Set("X-API-Key", key)
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Error(err)
	}
	return reply.StatusCode, string(text)
}

func (i *instance) send(times int, path, key string) {
	for range times {
		fetch(i.t, i.gateway+path, key)
	}
}

// ledger returns the counts of each client, or nil if the instance has none to give.
func (i *instance) ledger() (*records.Report, map[string]records.Counts) {
	status, body := fetch(i.t, i.admin+"/v1/report?"+always, "")
	if status != http.StatusOK {
		return nil, nil
	}
	var report records.Report
	assert.NoError(i.t, json.Unmarshal([]byte(body), &report))
	counts := make(map[string]records.Counts)
	for _, row := range report.Rows {
		counts[*row.Client] = row.Counts
	}
	return &report, counts
}

// run runs a command against the instance.
func (i *instance) run(args ...string) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	cmd := exec.Command(testprog.Sluice(i.t), append(args, "--admin", i.admin)...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	_ = cmd.Run() // the code tells
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

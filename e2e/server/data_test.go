package server_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// twoAWeek has a burst, so that no window can end during a test.
const twoAWeek = "limits: [{rate: 2/7d, burst: 2}]"

func (p process) stopCleanly() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	assert.Equal(p.t, "exit status", p.Wait(), 0)
}

// wantNoStart runs serve, which must end with an error that has each of the parts.
func wantNoStart(t *testing.T, args []string, parts ...string) {
	t.Helper()
	p := testprog.Start(t, exec.Command(testprog.Sluice(t), append([]string{"serve"}, args...)...))
	assert.Equal(t, "it failed", p.Wait() != 0, true)
	for _, part := range parts {
		if !strings.Contains(p.Output(), part) {
			t.Errorf("got %q, want %q in it", p.Output(), part)
		}
	}
}

func TestCountsSurviveAStopAndAKill(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	counts := filepath.Join(dir, "counts")
	args := []string{"--listen", "127.0.0.1:0", "--upstream", startAPI(t, saying("ok")), "--limit", "2/7d", "--algorithm", "gcra"}
	startServe(t, args...).WaitOutput("a restart renews it; add --data DIR")

	args = append(args, "--data", dir)
	first := startServe(t, args...)
	assert.Equal(t, "the first request", first.status("/"), http.StatusOK)
	wantNoStart(t, args, dir, "in use by another process")
	first.stopCleanly()
	assert.Equal(t, "warned", strings.Contains(first.Output(), "a restart renews it"), false)

	second := startServe(t, args...)
	before := assert.Must(os.Stat(counts)).Size()
	assert.Equal(t, "the second request", second.status("/"), http.StatusOK)
	testprog.Eventually(t, "the count is saved", func() bool { return assert.Must(os.Stat(counts)).Size() > before })
	second.Kill()

	third := startServe(t, args...)
	assert.Equal(t, "the third request", third.status("/"), http.StatusTooManyRequests)
	third.stopCleanly()

	assert.NoError(t, os.Truncate(counts, 50))
	wantNoStart(t, args, counts, "is damaged", "move it away")
	wantNoStart(t, append(args, "--data", ""), "--data is empty")
	wantNoStart(t, append(args, "--data", filepath.Join(counts, "below")), "cannot be written", "not a directory")
}

func TestWithRedisTheDirectoryKeepsInstanceRules(t *testing.T) {
	home := t.TempDir()
	policy := writePolicy(t, filepath.Join(home, "policy.yaml"), startAPI(t, saying("ok")),
		"data_dir: data\nstore: {url: '"+redistest.Start(t).URL()+"'}\nrules: [{name: api, scope: instance, "+twoAWeek+"}]\n")
	for _, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
		p := startServe(t, "--config", policy)
		assert.Equal(t, "status", p.status("/"), want)
		wantNoStart(t, []string{"--config", policy}, filepath.Join(home, "data"), "in use")
		p.stopCleanly()
	}
}

func TestKeysFromHeadersAndLimitsOfTargetsSurviveARestart(t *testing.T) {
	api := startAPI(t, saying("ok"))
	policy := writePolicy(t, filepath.Join(t.TempDir(), "policy.yaml"), api, `data_dir: data
rules: [{name: api, match: {paths: [/own]}, key: "header:X-Key", `+twoAWeek+`}]
upstreams: [{match: {paths: [/provider]}, targets: [{url: "`+api+`", `+twoAWeek+`}]}]
`)
	longKey := "X-Key: " + strings.Repeat("k", 500)
	for _, admitted := range []bool{true, true, false} {
		p := startServe(t, "--config", policy)
		assert.Equal(t, "admitted by the rule", p.status("/own", longKey) == http.StatusOK, admitted)
		assert.Equal(t, "admitted by the target", p.status("/provider") == http.StatusOK, admitted)
		p.stopCleanly()
	}
}

func TestTheDataFlagHoldsThroughAReload(t *testing.T) {
	home := t.TempDir()
	policy := writePolicy(t, filepath.Join(home, "policy.yaml"), startAPI(t, saying("ok")), "data_dir: unused\n"+roomy)
	p := startServe(t, "--config", policy, "--data", filepath.Join(home, "data"))
	p.WaitOutput("data_dir is not used, since --data names")
	p.Signal(syscall.SIGHUP)
	p.WaitOutput("policy reloaded")
	assert.Equal(t, "asks for a restart", strings.Contains(p.Output(), "need a restart"), false)
	wantAbsent(t, filepath.Join(home, "unused"))
}

func TestOtherCommandsLeaveTheDirectoryAlone(t *testing.T) {
	home := t.TempDir()
	policy := writePolicy(t, filepath.Join(home, "policy.yaml"), "http://127.0.0.1:3000", "data_dir: data\n"+roomy)
	log := filepath.Join(home, "access.log")
	assert.NoError(t, os.WriteFile(log, []byte(`203.0.113.7 - - [03/Mar/2031:12:00:00 +0000] "GET / HTTP/1.1" 200 2`+"\n"), 0o600))
	for _, args := range [][]string{{"check", policy}, {"explain", "--config", policy, "http://api.example/"}, {"replay", "--config", policy, log}} {
		output, err := exec.Command(testprog.Sluice(t), args...).CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v: %s", args[0], err, output)
		}
		wantAbsent(t, filepath.Join(home, "data"))
	}
}

func wantAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		t.Errorf("%s was made", path)
	}
}

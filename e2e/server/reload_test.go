package server_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func TestSIGHUPDuringTheFirstLoadDoesNotEndTheProcess(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "policy.yaml")
	assert.NoError(t, exec.Command("mkfifo", pipe).Run())
	p := testprog.Start(t, exec.Command(testprog.Sluice(t), "serve", "--config", pipe))
	loading, err := os.OpenFile(pipe, os.O_WRONLY, 0) // returns once Sluice is reading
	assert.NoError(t, err)
	p.Signal(syscall.SIGHUP)

	// The reload that was asked for finds a file in place of the pipe.
	assert.NoError(t, os.Remove(pipe))
	policy, err := os.ReadFile(writePolicy(t, pipe, startAPI(t, saying("ok")), roomy))
	assert.NoError(t, err)
	_, err = loading.Write(policy)
	assert.NoError(t, err)
	assert.NoError(t, loading.Close())
	p.WaitOutput("policy reloaded")
}

// unitCommand returns the arguments of a line of the systemd unit, with its folders moved to dir.
func unitCommand(t *testing.T, key, dir string) []string {
	unit, err := os.ReadFile(filepath.Join(testprog.Root(), "deploy", "systemd", "sluice.service"))
	assert.NoError(t, err)
	assert.Equal(t, "the unit leaves a crash, which exits 2, stopped", strings.Contains(string(unit), "\nRestartPreventExitStatus"), false)
	lines := regexp.MustCompile(`(?m)^`+key+`=(.*)$`).FindAllStringSubmatch(string(unit), -1)
	assert.Equal(t, "lines of "+key, len(lines), 1)
	moved := strings.NewReplacer("/etc/sluice", dir, "/run/sluice", dir).Replace(lines[0][1])
	return strings.Fields(moved)[1:]
}

func TestSystemdUnitsReloadReportsWhatHappened(t *testing.T) {
	dir, err := os.MkdirTemp("", "unit") // t.TempDir can be too long for a socket's name
	assert.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	api := startAPI(t, saying("ok"))
	file := writePolicy(t, filepath.Join(dir, "policy.yaml"), api, roomy)
	start := unitCommand(t, "ExecStart", dir)[1:]
	reload := func(wantCode int, want string) {
		t.Helper()
		cmd := exec.Command(testprog.Sluice(t), unitCommand(t, "ExecReload", dir)...)
		cmd.Env = append(os.Environ(), "ADDED_LATER=Slow down.")
		output, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != wantCode || !strings.Contains(string(output), want) {
			t.Errorf("exit %d with %q; want %d with %q", cmd.ProcessState.ExitCode(), output, wantCode, want)
		}
	}

	crashed := startServe(t, start...)
	crashed.Kill()
	crashed.Wait()
	reload(1, "cannot reach")
	p := startServe(t, start...)

	// sluice check would pass this, since it sees the variable and the running process does not.
	writePolicy(t, file, api, roomy+"message: ${ADDED_LATER}")
	reload(1, "ADDED_LATER is not set")
	writePolicy(t, file, api, roomy+"max_connections: 5")
	reload(1, "need a restart: max_connections")
	writePolicy(t, file, api, "rules: [{name: api, limits: [0/m]}]")
	reload(0, "was reloaded")
	assert.Equal(t, "status", p.status("/"), http.StatusTooManyRequests)

	second := testprog.Start(t, exec.Command(testprog.Sluice(t), append([]string{"serve"}, start...)...))
	assert.Equal(t, "exit code of a second process", second.Wait(), 1)
	reload(0, "was reloaded")
}

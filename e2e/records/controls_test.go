package records_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/postgrestest"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const controlledRules = `
clients:
  list:
    - {id: acme, api_key: acme-key, tenant: big}
    - {id: initech, api_key: initech-key}
rules:
  - {name: api, match: {paths: /api}, key: client, limits: [1/10h]}
  - {name: quota, match: {paths: /quota}, key: client, limits: [1/366d]}
`

// operate runs a command against the instance's admin listener.
func (i *instance) operate(line string) (output string, err error) {
	args := append(strings.Fields(line), "--admin", i.admin)
	text, err := exec.Command(testprog.Sluice(i.t), args...).CombinedOutput()
	return string(text), err
}

func (i *instance) mustOperate(line, want string) string {
	i.t.Helper()
	output, err := i.operate(line)
	if err != nil || !strings.Contains(output, want) {
		i.t.Fatalf("sluice %s: %v, and printed %q; want %q", line, err, output, want)
	}
	return output
}

func (i *instance) statusOf(path, key string) int {
	status, _ := fetch(i.t, i.gateway+path, key)
	return status
}

func (i *instance) awaitControls(n int) {
	i.t.Helper()
	testprog.Eventually(i.t, fmt.Sprint(n, " controls are in force"), func() bool {
		_, metrics := fetch(i.t, i.admin+"/metrics", "")
		return strings.Contains(metrics, fmt.Sprintf("\nsluice_controls %d\n", n))
	})
}

func (i *instance) ask(path, body string) int {
	reply := assert.Must(http.Post(i.decide+path, "application/json", strings.NewReader(body)))
	defer reply.Body.Close()
	return reply.StatusCode
}

func TestControlsReachEveryInstanceAndOutlastTheDatabase(t *testing.T) {
	t.Parallel()
	postgres := postgrestest.Start(t)
	shared := fmt.Sprintf("store: {url: %q, timeout: 10s}\ndatabase: %q\n", redistest.Start(t).URL(), postgres.NewDatabase(t))
	api := startAPI(t)
	first := serve(t, writePolicy(t, api, shared+controlledRules))
	secondPolicy := writePolicy(t, api, shared+fmt.Sprintf("data_dir: %q\n", t.TempDir())+controlledRules)
	second := serve(t, secondPolicy)

	first.send(1, "/api", "acme-key")
	first.send(1, "/quota", "acme-key")
	first.mustOperate("override api acme --limit 1000/10h --note launch", "on all instances, until it is revoked")
	first.mustOperate("grant quota acme 1", "1 more of")
	blockID := strings.Fields(first.mustOperate("block initech --for 1h", "Made block"))[2]
	assert.Equal(t, "blocked at once", first.statusOf("/", "initech-key"), http.StatusForbidden)

	second.awaitControls(3)
	assert.Equal(t, "overridden", second.statusOf("/api", "acme-key"), http.StatusOK)
	assert.Equal(t, "granted", second.statusOf("/quota", "acme-key"), http.StatusOK)
	assert.Equal(t, "the grant is spent", first.statusOf("/quota", "acme-key"), http.StatusTooManyRequests)
	assert.Equal(t, "a named check", second.ask("/v1/check", `{"rule":"api","key":"initech"}`), http.StatusForbidden)
	assert.Equal(t, "a described check", second.ask("/v1/check", `{"path":"/","headers":{"X-API-Key":"initech-key"}}`), http.StatusForbidden)
	assert.Equal(t, "a charge for what has happened", second.ask("/v1/charge", `{"rule":"api","key":"initech"}`), http.StatusOK)

	postgres.Stop()
	second.Kill()
	second = serve(t, secondPolicy)
	assert.Equal(t, "blocked after a restart", second.statusOf("/", "initech-key"), http.StatusForbidden)
	second.mustOperate("controls", "last controls that it knew")
	if output, err := second.operate("revoke " + blockID); err == nil || !strings.Contains(output, "did not confirm") {
		t.Errorf("a change without the database: %v, %s", err, output)
	}
	assert.Equal(t, "still blocked", second.statusOf("/", "initech-key"), http.StatusForbidden)

	postgres.Restart()
	testprog.Eventually(t, "the block is revoked", func() bool {
		_, err := first.operate("revoke " + blockID)
		return err == nil
	})
	second.awaitControls(2)
	assert.Equal(t, "free again", second.statusOf("/", "initech-key"), http.StatusOK)
	second.mustOperate("controls --all", "revoked by anonymous")
}

func TestControlsOutliveARestartInTheDataDirectory(t *testing.T) {
	t.Parallel()
	policy := writePolicy(t, startAPI(t), fmt.Sprintf("data_dir: %q\n", t.TempDir())+controlledRules)
	before := serve(t, policy)
	before.mustOperate("block --tenant big", "on this instance")
	before.mustOperate("reset api acme --note goodwill", "reset")
	before.Kill()

	after := serve(t, policy)
	assert.Equal(t, "the tenant's client", after.statusOf("/", "acme-key"), http.StatusForbidden)
	after.mustOperate("controls --kind reset", "goodwill")
}

package records_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/database/records"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/postgrestest"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const fleetPolicy = `
data_dir: data
database: %s
store: {url: "%s", timeout: 30s}
clients:
  list:
    - {id: acme, api_key: key-of-acme, plan: pro}
    - {id: globex, api_key: key-of-globex, plan: free}
rules:
  - {name: api, key: client, plans: {anonymous: [20/d], free: [100/d], pro: [1000000/d]}}
`

// A fleet is three instances, and the clients' own account of what they were answered.
type fleet struct {
	t         *testing.T
	policies  [3]string
	instances [3]*instance

	mu   sync.Mutex
	seen map[string]records.Counts
}

// load has each client call each of the instances, all at once, until those have had some and event is over.
func (f *fleet) load(instances []*instance, event func()) {
	over := make(chan struct{})
	var callers sync.WaitGroup
	defer callers.Wait()
	defer close(over)
	for _, i := range instances {
		for _, client := range []string{"acme", "globex", ""} {
			callers.Go(func() {
				for n := range 200 {
					select {
					case <-over:
						if n >= 10 {
							return
						}
					default:
					}
					f.call(i, client, n%7 == 0)
				}
			})
		}
	}
	event()
}

func (f *fleet) call(i *instance, client string, broken bool) {
	path, key := "/", ""
	if broken {
		path = "/broken"
	}
	if client != "" {
		key = "key-of-" + client
	}
	status, _ := fetch(f.t, i.gateway+path, key)

	f.mu.Lock()
	defer f.mu.Unlock()
	counts := f.seen[client]
	switch status {
	case http.StatusOK:
		counts.Requests++
	case http.StatusInternalServerError:
		counts.Requests++
		counts.Failed++
	case http.StatusTooManyRequests:
		counts.Refused++
	default:
		f.t.Errorf("%q got %d", client, status)
	}
	f.seen[client] = counts
}

// restart stops an instance just after its last request, and starts it again, while the others serve.
func (f *fleet) restart(n int) {
	f.load(f.instances[:], func() {})
	f.load([]*instance{f.instances[(n+1)%3], f.instances[(n+2)%3]}, func() {
		f.instances[n].Signal(syscall.SIGTERM)
		assert.Equal(f.t, "exit code", f.instances[n].Wait(), 0)
		f.instances[n] = serve(f.t, f.policies[n])
	})
}

func (f *fleet) awaitTrueLedger() {
	f.t.Helper()
	for _, i := range f.instances {
		var report *records.Report
		var ledger map[string]records.Counts
		f.t.Cleanup(func() {
			if f.t.Failed() {
				f.t.Logf("the ledger had %+v, and the clients saw %+v", ledger, f.seen)
			}
		})
		testprog.Eventually(f.t, "the ledger to equal the clients' account", func() bool {
			report, ledger = i.ledger()
			return maps.Equal(ledger, f.seen)
		})
		assert.Equal(f.t, "shared and complete", report.Shared && report.Complete, true)
	}
}

func TestThreeInstancesEndWithTheClientsOwnAccount(t *testing.T) {
	t.Parallel()
	postgres, redis, api := postgrestest.Start(t), redistest.Start(t), startAPI(t)
	url := postgres.NewDatabase(t)
	f := &fleet{t: t, seen: make(map[string]records.Counts)}
	var starting [3]*testprog.Process
	for n := range 3 { // together, on an empty database
		f.policies[n] = writePolicy(t, api, fmt.Sprintf(fleetPolicy, url, redis.URL()))
		starting[n] = launch(t, f.policies[n])
	}
	for n := range 3 {
		f.instances[n] = awaitListening(t, starting[n])
	}
	f.restart(0)
	f.load(f.instances[:], redis.Restart)
	f.restart(1)
	f.awaitTrueLedger()

	f.load(f.instances[:], postgres.Stop)
	f.restart(2)
	wantMatch(t, f.instances[2].Output(), "the database cannot be reached")
	status, body := fetch(t, f.instances[0].admin+"/v1/report", "")
	assert.Equal(t, "a report in the outage: "+body, status, http.StatusServiceUnavailable)
	testprog.Eventually(t, "the metrics to show the outage", func() bool {
		_, metrics := fetch(t, f.instances[1].admin+"/metrics", "")
		return strings.Contains(metrics, "\nsluice_records_failing 1\n")
	})
	// That report cut all that this instance had, so even a kill loses nothing.
	f.instances[0].Kill()
	f.instances[0] = serve(t, f.policies[0])

	f.load(f.instances[:], postgres.Restart)
	f.awaitTrueLedger()
	if f.seen["globex"].Refused == 0 || f.seen["acme"].Failed == 0 {
		t.Errorf("the traffic lacked refusals or failures: %+v", f.seen)
	}
	for _, i := range f.instances {
		_, shown := fetch(t, i.admin+"/v1/policy", "")
		assert.Equal(t, "the password shows", strings.Contains(i.Output()+shown, postgrestest.Password), false)
	}

	wrong := strings.Replace(url, postgrestest.Password, "wrong-password", 1)
	refused := launch(t, writePolicy(t, api, fmt.Sprintf(fleetPolicy, wrong, redis.URL())))
	refused.WaitOutput(`database postgres://sluice@127.0.0.1:\d+/test1: (?s:.*)password authentication failed`)
	assert.Equal(t, "exit code with a wrong password", refused.Wait(), 1)
	assert.Equal(t, "the password shows", strings.Contains(refused.Output(), "wrong-password"), false)
}

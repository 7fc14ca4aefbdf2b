package records_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/postgrestest"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const (
	hookSecret = "whsec_c2FtcGxlLXNlY3JldC1vZi10aGlydHktdHdvLWJ5dGU="
	hookPolicy = `
notify: {url: "%s", secret: ` + hookSecret + `}
clients:
  list: [{id: acme, api_key: key-of-acme}, {id: globex, api_key: key-of-globex}]
rules:
  - {name: quota, key: client, count: {status: 2xx}, limits: [20/366d]}
`
)

// A hook is an application's endpoint. While it is stuck, it answers nothing.
type hook struct {
	url   string
	stuck atomic.Bool
	held  atomic.Int64

	mu     sync.Mutex
	events []string
}

func startHook(t *testing.T) *hook {
	h := new(hook)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := assert.Must(standardwebhooks.NewWebhook(hookSecret)).Verify(body, r.Header); err != nil {
			t.Error(err)
		}
		if h.stuck.Load() {
			h.held.Add(1)
			<-r.Context().Done()
			return
		}
		data := gjson.GetBytes(body, "data")
		h.mu.Lock()
		defer h.mu.Unlock()
		h.events = append(h.events, fmt.Sprintf("%s %s of %s", data.Get("client"), data.Get("threshold"), data.Get("of")))
	}))
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

// await waits for as many events as want has, and requires just those.
func (h *hook) await(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	testprog.Eventually(t, "the events to arrive", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		got = slices.Sorted(slices.Values(h.events))
		return len(got) >= len(want)
	})
	assert.Equal(t, "events", strings.Join(got, ", "), strings.Join(want, ", "))
}

func (i *instance) awaitMetric(line string) {
	testprog.Eventually(i.t, line, func() bool {
		_, scrape := fetch(i.t, i.admin+"/metrics", "")
		return strings.Contains(scrape, "\n"+line+"\n")
	})
}

func TestAFleetSendsEachWebhookOnce(t *testing.T) {
	t.Parallel()
	hook, postgres := startHook(t), postgrestest.Start(t)
	shared := fmt.Sprintf("database: %s\nstore: {url: %q, timeout: 30s}", postgres.NewDatabase(t), redistest.Start(t).URL())
	policy := writePolicy(t, startAPI(t), shared+fmt.Sprintf(hookPolicy, hook.url))
	fleet := []*instance{serve(t, policy), serve(t, policy)}

	var callers sync.WaitGroup
	for _, i := range fleet {
		callers.Go(func() { i.send(30, "/broken", "key-of-globex") })
		callers.Go(func() { i.send(30, "/", "key-of-acme") })
	}
	callers.Wait()
	hook.await(t, "acme 100 of 20", "acme 80 of 20")
	for _, i := range fleet {
		i.awaitMetric("sluice_webhook_queued_events 0")
		i.awaitMetric("sluice_webhook_pending_events 0")
	}

	// With the database down an event waits in memory, and no request waits with it.
	postgres.Stop()
	fleet[0].send(16, "/", "key-of-globex")
	fleet[0].awaitMetric("sluice_webhook_queued_events 1")
	postgres.Restart()
	hook.await(t, "acme 100 of 20", "acme 80 of 20", "globex 80 of 20")
}

func TestAWebhookOutlivesARestartAndHoldsUpNoRequest(t *testing.T) {
	t.Parallel()
	hook := startHook(t)
	hook.stuck.Store(true)
	policy := writePolicy(t, startAPI(t), "data_dir: data"+fmt.Sprintf(hookPolicy, hook.url))
	first := serve(t, policy)
	first.send(16, "/", "key-of-acme")
	testprog.Eventually(t, "the endpoint to hold an event", func() bool { return hook.held.Load() > 0 })
	for range 4 {
		status, _ := fetch(t, first.gateway, "key-of-acme")
		assert.Equal(t, "the status while the endpoint is stuck", status, http.StatusOK)
	}
	first.Stop()
	assert.Equal(t, "the log has the secret", strings.Contains(first.Output(), hookSecret), false)

	hook.stuck.Store(false)
	second := serve(t, policy)
	hook.await(t, "acme 100 of 20", "acme 80 of 20")
	second.awaitMetric(`sluice_webhook_events_total{outcome="delivered"} 2`)
}

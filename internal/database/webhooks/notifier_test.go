package webhooks

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/databasetest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const (
	secret    = "whsec_c2FtcGxlLXNlY3JldC1vZi10aGlydHktdHdvLWJ5dGU="
	periodEnd = 1711036800
	// hang is the status of an endpoint that never answers.
	hang = -1
)

// A rig is an endpoint that verifies what it gets, a database, and a clock.
type rig struct {
	*testing.T
	place    database.Options
	endpoint *Endpoint
	status   atomic.Int64
	clock    atomic.Int64 // Unix seconds

	mu          sync.Mutex
	ids, bodies []string
}

func newRig(t *testing.T, place database.Options) *rig {
	g := &rig{T: t, place: place}
	g.status.Store(http.StatusNoContent)
	g.clock.Store(periodEnd - 3600)
	server := httptest.NewServer(http.HandlerFunc(g.receive))
	t.Cleanup(server.Close)
	g.endpoint = &Endpoint{URL: assert.Must(url.Parse(server.URL + "/hook?token=hunter2")), Secret: secret}
	return g
}

func (g *rig) receive(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if err := assert.Must(standardwebhooks.NewWebhook(secret)).Verify(body, r.Header); err != nil {
		g.Error(err)
	}
	status := g.status.Load()
	g.mu.Lock()
	g.ids = append(g.ids, r.Header.Get("webhook-id"))
	g.bodies = append(g.bodies, string(body))
	g.mu.Unlock()

	if status == hang {
		<-r.Context().Done()
		return
	}
	w.Header().Set("Location", "/elsewhere")
	w.WriteHeader(int(status))
}

func (g *rig) received() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.ids)
}

// instance is a Notifier as a new process has it.
func (g *rig) instance() *Notifier {
	n := New(databasetest.Open(g, g.place), Options{Endpoint: func() *Endpoint { return g.endpoint }, Log: slog.New(slog.DiscardHandler)})
	n.now = func() time.Time { return time.Unix(g.clock.Load(), 0) }
	return n
}

// after moves the clock, lets n do all that is due, and returns how many requests that made.
func (g *rig) after(d time.Duration, n *Notifier) int {
	g.Helper()
	before := g.received()
	g.clock.Add(int64(d.Seconds()))
	assert.NoError(g, n.storeQueued(g.Context()))
	assert.NoError(g, n.deliverDue(g.Context()))
	return g.received() - before
}

// stored describes the only event, as the documented view has it.
func (g *rig) stored(n *Notifier) (text string) {
	assert.NoError(g, n.outbox.db.Read(g.Context(), func(tx *database.Tx) error {
		return tx.QueryRow(`SELECT coalesce(max(state || ' ' || attempts || ' ' || last_error), 'none') FROM sluice_webhooks`).Scan(&text)
	}))
	return text
}

func reached(client string, percent int) observe.Threshold {
	return observe.Threshold{
		Client: client, Rule: "quota", Limit: "month", Unit: "requests", Key: "client:4:" + client,
		Percent: percent, Used: 80000, Of: 100000, PeriodEnd: periodEnd,
	}
}

func TestOnBothDatabases(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, create databasetest.Maker) {
		for name, test := range map[string]func(*rig){
			"an event is signed, and sent once":       sentOnce,
			"instances share the work":                instancesShareTheWork,
			"a failure is retried after a restart":    retriedAfterARestart,
			"a dead endpoint is given up on":          givenUpOn,
			"a dead instance's claim passes":          claimPasses,
			"a stop keeps what a slow endpoint holds": stopKeepsEvents,
		} {
			t.Run(name, func(t *testing.T) { test(newRig(t, create(t))) })
		}
	})
}

func sentOnce(g *rig) {
	n := g.instance()
	for range 3 {
		n.Note(reached("acme", 100))
		n.Note(reached("acme", 80))
	}
	assert.Equal(g, "requests", g.after(0, n), 2)
	assert.Equal(g, "the first body", g.bodies[0], `{"type":"limit.threshold","data":{"client":"acme","tenant":"","rule":"quota",`+
		`"limit":"month","unit":"requests","threshold":80,"used":80000,"of":100000,"reset":1711036800}}`)
	// printf %s 5:quota5:month1711036800:client:4:acme | sha256sum
	assert.Equal(g, "its id, which no release may change", g.ids[0], "msg_a73e1e253b46efb82ac078531957a8de_80")

	restarted := g.instance()
	restarted.Note(reached("acme", 80))
	assert.Equal(g, "requests after a restart", g.after(time.Hour, restarted), 0)

	next := reached("acme", 80)
	next.PeriodEnd += 3600
	restarted.Note(next)
	assert.Equal(g, "requests in the next period", g.after(0, restarted), 1)
}

func instancesShareTheWork(g *rig) {
	var instances sync.WaitGroup
	for range 3 {
		n := g.instance()
		assert.NoError(g, n.outbox.db.Migrate(g.Context()))
		instances.Go(func() {
			for i := range 100 {
				n.Note(reached("c\x00'"+strconv.Itoa(i), 80))
			}
			g.after(0, n)
		})
	}
	instances.Wait()
	assert.Equal(g, "requests", g.received(), 100)
}

func retriedAfterARestart(g *rig) {
	g.status.Store(http.StatusFound)
	n := g.instance()
	n.Note(reached("acme", 80))
	assert.Equal(g, "at first", g.after(0, n), 1)
	assert.Equal(g, "after 1 s", g.after(time.Second, n), 0)
	assert.Equal(g, "after 2 s", g.after(time.Second, n), 1)
	assert.Equal(g, "pending", n.pending.Load(), 1)

	g.status.Store(http.StatusOK)
	restarted := g.instance()
	assert.Equal(g, "3 s later", g.after(3*time.Second, restarted), 0)
	assert.Equal(g, "4 s later", g.after(time.Second, restarted), 1)
	assert.Equal(g, "the id of the retry", g.ids[2], g.ids[0])
	assert.Equal(g, "the event", g.stored(restarted), "delivered 3 ")
	assert.Equal(g, "pending", restarted.pending.Load(), 0)
}

func givenUpOn(g *rig) {
	g.endpoint.URL.Host = testprog.FreeAddr(g)
	n := g.instance()
	n.Note(reached("acme", 80))
	g.after(0, n)
	g.after(retryFor, n)
	g.after(time.Hour, n)
	if text := g.stored(n); !strings.HasPrefix(text, "abandoned 2 dial") || strings.Contains(text, "hunter2") {
		g.Errorf("the event is %q", text)
	}

	assert.NoError(g, n.outbox.prune(g.Context(), time.Unix(periodEnd, 0).Add(keepAfterPeriod)))
	assert.Equal(g, "it is kept", g.stored(n) != "none", true)
	assert.NoError(g, n.outbox.prune(g.Context(), time.Unix(periodEnd+1, 0).Add(keepAfterPeriod)))
	assert.Equal(g, "the event", g.stored(n), "none")
}

func claimPasses(g *rig) {
	dead, other := g.instance(), g.instance()
	dead.Note(reached("acme", 80))
	assert.NoError(g, dead.storeQueued(g.Context()))
	assert.Must(dead.outbox.claim(g.Context(), dead.now()))
	assert.Equal(g, "while it is claimed", g.after(sendTimeout, other), 0)
	assert.Equal(g, "afterwards", g.after(claimTime, other), 1)
}

func stopKeepsEvents(g *rig) {
	g.status.Store(hang)
	n := g.instance()
	ctx, stop := context.WithCancel(g.Context())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	n.Note(reached("acme", 80))
	testprog.Eventually(g, "the endpoint holds the event", func() bool { return g.received() == 1 })
	n.Note(reached("bolt", 80))
	stop()
	running.Wait()

	g.status.Store(http.StatusOK)
	assert.Equal(g, "requests after a restart", g.after(claimTime, g.instance()), 2)
}

func TestAnEventThatAFullQueueDropsIsMadeAgain(t *testing.T) {
	n := newRig(t, database.Options{Dir: t.TempDir()}).instance()
	n.queue = make([]event, maxQueued)
	n.Note(reached("acme", 80))
	assert.Equal(t, "dropped", n.dropped.Load(), 1)

	n.queue = nil
	n.Note(reached("acme", 80))
	assert.Equal(t, "queued", n.queueLength(), 1)
}

func TestOnlyAKeyFromTheRequestIsDigestedWithTheSecret(t *testing.T) {
	threshold := reached("acme", 80)
	assert.Equal(t, "the series under another secret", seriesOf(&threshold, "a"), seriesOf(&threshold, "b"))
	threshold.KeyIsSecret = true
	assert.Equal(t, "the series differ", seriesOf(&threshold, "a") != seriesOf(&threshold, "b"), true)
}

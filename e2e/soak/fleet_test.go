//go:build linux

package soak

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// A fleet is three gateways that share a policy file, an upstream and a Cluster.
type fleet struct {
	t            *testing.T
	upstream     *upstream
	cluster      *redistest.Cluster
	gateways     []*gateway
	file, policy string

	// Of the current round:
	number  int
	traffic *traffic
	earlier []string  // the Redis keys of the streams of the rounds before it
	wiped   time.Time // when a node lost its data
}

// A round is a spell of traffic with one event in its middle.
type round struct {
	name   string
	event  func(*fleet)
	outage bool
}

func TestFleet(t *testing.T) {
	t.Parallel()
	var (
		steady   = round{"steady", func(*fleet) {}, false}
		reloads  = round{"reloads", (*fleet).reload, false}
		restarts = round{"restarts", (*fleet).restartInTurn, false}
		scripts  = round{"scripts", (*fleet).flushScripts, false}
		crash    = round{"crash", (*fleet).crashNode, true}
		freeze   = round{"freeze", (*fleet).freezeNode, true}
	)
	// Restarts would hide a leak, so the rounds between them are the many.
	rounds := byForm(
		[]round{crash, reloads, restarts},
		[]round{restarts, steady, crash, reloads, freeze, scripts, crash, steady, freeze, reloads, restarts})

	f := &fleet{t: t, upstream: startUpstream(t)}
	testprog.Find(t, "redis-server")
	f.cluster = redistest.StartCluster(t)
	// A busy machine must not pass for an outage, so the timeout is long.
	f.policy = fleetPolicy(f.upstream.URL, f.cluster.URL(), byForm(20*time.Second, 2*time.Second))
	f.file = newPolicy(t, f.policy)
	for range instances {
		f.gateways = append(f.gateways, startGateway(t, f.file))
	}

	var keys []string
	firstHeap := map[*testprog.Process]float64{}
	for _, r := range rounds {
		keys = append(keys, f.run(r))
		for i, g := range f.gateways {
			m, heap := g.awaitRest(f.upstream, len(f.cluster.Nodes)), g.liveHeap()
			t.Logf("  gateway %d: %v goroutines, %v descriptors, %.1f MiB live", i, m["go_goroutines"], m["process_open_fds"], heap/mib)
			if first, ok := firstHeap[g.process]; ok && heap > first+8*mib {
				t.Errorf("the live heap of gateway %d grew from %.1f to %.1f MiB", i, first/mib, heap/mib)
			} else if !ok && r.name != restarts.name { // a new process may not have loaded the tokenizer yet
				firstHeap[g.process] = heap
			}
		}
		if t.Failed() {
			return
		}
	}
	// A slot whose release an outage swallowed comes back with its lease.
	for _, key := range keys {
		f.awaitSlots(key)
	}
}

// run plays a round and checks it. It returns the key of the round's clients.
func (f *fleet) run(r round) string {
	f.number++
	key := fmt.Sprint(r.name, f.number)
	f.earlier = f.streamKeys(f.cluster.Nodes...)
	f.traffic, f.wiped = startTraffic(key, f.gateways), time.Time{}
	defer f.traffic.stop()
	f.awaitWork()
	r.event(f)
	f.awaitWork()
	records := f.traffic.stop()

	wrong := audit(records, f.upstream.arrivals, r.outage, f.wiped)
	if len(wrong) > 0 {
		f.t.Fatalf("%s: %d faults, beginning with:\n%s", key, len(wrong), strings.Join(wrong[:min(len(wrong), 10)], "\n"))
	}
	if !r.outage {
		f.awaitSlots(key)
		f.awaitSettled(key, records)
	}
	f.t.Logf("%s: %d requests, %d admitted, %d abandoned, %d decided without Redis", key, len(records),
		len(where(records, record.admitted)),
		len(where(records, func(r record) bool { return r.abandoned })),
		len(where(records, func(r record) bool { return r.alone })))
	return key
}

// awaitWork lets traffic run for a while, and then until Redis has admitted
// some of every flow and refused some of each that can be.
func (f *fleet) awaitWork() {
	start := time.Now()
	time.Sleep(byForm(500*time.Millisecond, 3*time.Second))
	for _, flow := range flows() {
		for _, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
			if status == http.StatusOK || !flow.endless {
				f.awaitRecord(fmt.Sprint("a ", status, " in flow ", flow.name), start, func(r record) bool {
					return r.flow == flow.name && r.status == status && !r.alone
				})
			}
		}
	}
}

func (f *fleet) awaitRecord(what string, since time.Time, is func(record) bool) {
	testprog.Eventually(f.t, what, func() bool { return slices.ContainsFunc(f.traffic.since(since), is) })
}

// used returns how much of a limit Redis holds against a key.
func (f *fleet) used(rule, key, limit string) int64 {
	usage := f.gateways[0].askAdmin("/v1/usage?rule=" + rule + "&key=" + key)
	l := gjson.Get(usage, `limits.#(name=="`+limit+`")`)
	if !gjson.Get(usage, "shared").Bool() || !l.Get("remaining").Exists() {
		f.t.Fatalf("no shared usage of %s in %s", limit, usage)
	}
	return l.Get("limit").Int() - l.Get("remaining").Int()
}

func (f *fleet) awaitSlots(key string) {
	testprog.Eventually(f.t, "the slots of "+key+" to come back", func() bool {
		return f.used("held", key, "concurrent") == 0 && f.used("stream", key, "concurrent") == 0
	})
}

// awaitSettled waits until the tokens charged are those that the clients were
// told of, and at most a whole reply for each stream that was abandoned.
func (f *fleet) awaitSettled(key string, records []record) {
	var least, most int64
	for _, r := range records {
		if r.flow == "stream" && r.abandoned {
			most += replyTokens
		} else {
			least, most = least+r.tokens, most+r.tokens
		}
	}
	var used int64
	testprog.Eventually(f.t, "the reservations of "+key+" to be settled", func() bool {
		used = f.used("stream", key, "output-tokens-3600s")
		return used <= most
	})
	if used < least {
		f.t.Errorf("%s: clients got %d tokens, and were charged %d", key, least, used)
	}
}

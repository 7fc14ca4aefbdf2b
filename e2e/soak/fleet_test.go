//go:build linux

package soak

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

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
	timeout      time.Duration // of the store

	// Of the current round:
	number         int
	traffic        *traffic
	earlier        []string  // the Redis keys of the streams of the rounds before it
	wiped          time.Time // when a node lost its data
	failedOver     time.Time // when a replica's primary was killed
	doubtfulBefore int64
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
		slow     = round{"slow", (*fleet).slowNode, false}
		stalls   = round{"stalls", (*fleet).stallNode, true}
		kill     = round{"kill", (*fleet).killGateway, false}
		failover = round{"failover", (*fleet).promoteReplica, true}
		moves    = round{"moves", (*fleet).moveSlot, false}
	)
	// Restarts would hide a leak, so the rounds between them are the many.
	rounds := byForm(
		[]round{crash, reloads, moves, restarts},
		[]round{restarts, steady, crash, reloads, freeze, scripts, slow, moves, stalls, crash, failover, steady, freeze, reloads, kill, restarts})

	f := &fleet{t: t, upstream: startUpstream(t)}
	testprog.Find(t, "redis-server")
	f.cluster = redistest.StartCluster(t)
	// A busy machine must not pass for an outage, so the timeout is long.
	f.timeout = byForm(20*time.Second, 2*time.Second)
	f.policy = fleetPolicy(f.upstream.URL, f.cluster.URL(), f.timeout)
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
			} else if !ok && r.name != restarts.name && r.name != kill.name { // a new process may not have loaded the tokenizer yet
				firstHeap[g.process] = heap
			}
		}
		if t.Failed() {
			return
		}
	}
	// A slot whose release was lost, or whose gateway was killed, comes back with its lease.
	for _, key := range keys {
		f.awaitSlots(key)
	}
}

// run plays a round and checks it. It returns the key of the round's clients.
func (f *fleet) run(r round) string {
	f.number++
	key := fmt.Sprint(r.name, f.number)
	f.earlier = f.streamKeys(f.cluster.Nodes...)
	f.wiped = time.Time{}
	f.failedOver = time.Time{}
	f.doubtfulBefore = f.total(doubtfulUpdates)
	f.traffic = startTraffic(key, f.gateways)
	defer f.traffic.stop()
	f.awaitWork()
	r.event(f)
	f.awaitWork()
	records := f.traffic.stop()

	wrong := audit(records, f.upstream.arrivals, r.outage, cmp.Or(f.wiped, f.failedOver))
	if len(wrong) > 0 {
		f.t.Fatalf("%s: %d faults, beginning with:\n%s", key, len(wrong), strings.Join(wrong[:min(len(wrong), 10)], "\n"))
	}
	if !r.outage {
		f.awaitSlots(key)
	}
	f.t.Logf("%s: %d requests, %d admitted, %d abandoned, %d decided without Redis", key, len(records),
		len(where(records, record.admitted)),
		len(where(records, func(r record) bool { return r.abandoned })),
		len(where(records, func(r record) bool { return r.alone })))
	f.awaitCounts(key, records)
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

func (f *fleet) awaitSlots(key string) {
	testprog.Eventually(f.t, "the slots of "+key+" to come back", func() bool {
		return f.used("held", key, "concurrent") == 0 && f.used("stream", key, "concurrent") == 0
	})
}

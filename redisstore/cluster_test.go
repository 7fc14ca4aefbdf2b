//go:build unix

package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redisscript"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

const withCrossSlot = "?cross_slot=true"

// inBothClusterModes runs a test on a new Cluster, without cross_slot and with it.
func inBothClusterModes(t *testing.T, test func(t *testing.T, cluster *redistest.Cluster, url string)) {
	t.Parallel()
	var modes sync.WaitGroup // they mostly wait, so they need not take turns
	for name, query := range map[string]string{"declared keys": "", "cross_slot": withCrossSlot} {
		modes.Go(func() {
			t.Run(name, func(t *testing.T) {
				cluster := redistest.StartCluster(t)
				test(t, cluster, cluster.URL()+query)
			})
		})
	}
	modes.Wait()
}

func TestAFrozenClusterNodeAffectsOnlyItsOwnClients(t *testing.T) {
	inBothClusterModes(t, testAFrozenClusterNode)
}

func testAFrozenClusterNode(t *testing.T, cluster *redistest.Cluster, url string) {
	for _, node := range cluster.Nodes {
		assert.NoError(t, node.Client().ConfigSet(t.Context(), "cluster-require-full-coverage", "no").Err())
	}
	tr := startTrial(t, at(t, url))
	cluster.Nodes[1].Freeze()
	redistest.Await(t, "the node's breaker to open", func() bool { return tr.logged("node="+cluster.Nodes[1].Addr) > 0 })
	tr.awaitLoad()
	cluster.Nodes[1].Thaw()
	redistest.Await(t, "every breaker to close", func() bool { return tr.openings.Load() == tr.closings.Load() })
	tr.recovers(cluster.URL(), true)
}

func TestASlotMoves(t *testing.T) { inBothClusterModes(t, testASlotMoves) }

func testASlotMoves(t *testing.T, cluster *redistest.Cluster, url string) {
	ctx := t.Context()
	tr := startTrial(t, at(t, url))
	s := open(t, url)
	api, log := limiter(t, s, "api", sluice.Per(8, year)), limiter(t, s, "log", sluice.Per(100, year).Using(sluice.SlidingLog))
	taken := int64(0)
	takeTwo := func(stage string) {
		for range 2 {
			d, err := sluice.AllowAll(ctx, api.Charge("alice", 1), log.Charge("alice", 1))
			if taken++; err != nil || d.Degraded || !d.Allowed || d.Remaining != 8-taken {
				t.Fatalf("%s: %+v, %v", stage, d, err)
			}
		}
	}
	takeTwo("before the move")

	var from, to *redistest.Server
	var keys []string
	for i, node := range cluster.Nodes {
		if found := node.Client().Keys(ctx, "*:api").Val(); len(found) > 0 {
			from, to, keys = node, cluster.Nodes[(i+1)%3], append(found, node.Client().Keys(ctx, "*:log").Val()...)
		}
	}
	slot, id := from.Client().ClusterKeySlot(ctx, keys[0]).Val(), to.Client().Do(ctx, "cluster", "myid").Val()
	host, port, _ := strings.Cut(to.Addr, ":")
	assert.NoError(t, to.Client().Do(ctx, "cluster", "setslot", slot, "importing", from.Client().Do(ctx, "cluster", "myid").Val()).Err())
	assert.NoError(t, from.Client().Do(ctx, "cluster", "setslot", slot, "migrating", id).Err())
	assert.NoError(t, from.Client().Migrate(ctx, host, port, keys[0], 0, time.Minute).Err())
	takeTwo("with one key on each node")
	for _, key := range from.Client().ClusterGetKeysInSlot(ctx, int(slot), 1000).Val() {
		assert.NoError(t, from.Client().Migrate(ctx, host, port, key, 0, time.Minute).Err())
	}
	takeTwo("with both keys moved")
	for _, node := range []*redistest.Server{to, from} {
		assert.NoError(t, node.Client().Do(ctx, "cluster", "setslot", slot, "node", id).Err())
	}
	takeTwo("after the move")
	if d, _ := sluice.AllowAll(ctx, api.Charge("alice", 1), log.Charge("alice", 1)); d.Allowed || remaining(t, log, "alice") != 92 {
		t.Errorf("past the limit: %+v, and the log has %d left", d, remaining(t, log, "alice"))
	}
	tr.recovers(cluster.URL(), true)
}

// A clusterLoad charges a few clients without pause, each together with a global
// limit. Every call has a value, a log and a set of leases.
type clusterLoad struct {
	t                  *testing.T
	url                string
	admitted, degraded [loadClients]atomic.Int64
	calls              atomic.Int64
	stop               func()
}

const (
	loadClients = 12
	loadLimit   = 1_000_000
)

// loadLimiters never refill during a test: their windows are a year long.
func loadLimiters(t *testing.T, s *Store) (window, log, slots, global *sluice.Limiter) {
	limit := sluice.Per(loadLimit, year)
	closed := sluice.OnFailure(sluice.FailClosed)
	return limiter(t, s, "window", limit.Using(sluice.FixedWindow), closed),
		limiter(t, s, "log", limit.Using(sluice.SlidingLog), closed),
		limiter(t, s, "slots", sluice.Concurrent(loadLimit), closed),
		limiter(t, s, "global", limit.Using(sluice.FixedWindow), closed)
}

func startClusterLoad(t *testing.T, url string) *clusterLoad {
	load := &clusterLoad{t: t, url: url}
	window, log, slots, global := loadLimiters(t, open(t, url))
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	load.stop = func() { cancel(); callers.Wait() }
	t.Cleanup(load.stop)
	for caller := range 2 * loadClients {
		client := caller % loadClients
		key := fmt.Sprint("client", client)
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
				r, err := sluice.Reserve(context.Background(), window.Charge(key, 1), log.Charge(key, 1), slots.Charge(key, 1), global.Charge("", 1))
				switch {
				case err != nil:
					t.Error(err)
				case r.Degraded:
					load.degraded[client].Add(1)
				case r.Allowed:
					load.admitted[client].Add(1)
					_ = r.Settle(context.Background()) // the audit finds a lost release
				default:
					t.Errorf("%s was refused: %+v", key, r)
				}
				load.calls.Add(1)
			}
		})
	}
	load.awaitAdmissions()
	return load
}

// awaitAdmissions returns once every client has been admitted again.
func (l *clusterLoad) awaitAdmissions() {
	l.t.Helper()
	for client := range loadClients {
		before := l.admitted[client].Load()
		redistest.Await(l.t, "Redis to admit every client", func() bool { return l.admitted[client].Load() > before+2 })
	}
}

func (l *clusterLoad) awaitCalls() {
	before := l.calls.Load()
	redistest.Await(l.t, "the load to go on", func() bool { return l.calls.Load() > before+4*loadClients })
}

// audit stops the load, and checks that no call failed and that charges equal admissions.
func (l *clusterLoad) audit() {
	l.t.Helper()
	l.stop()
	window, log, slots, global := loadLimiters(l.t, open(l.t, l.url))
	var total int64
	for client := range loadClients {
		key, admitted := fmt.Sprint("client", client), l.admitted[client].Load()
		total += admitted
		assert.Equal(l.t, key+": calls that Redis did not decide", l.degraded[client].Load(), 0)
		assert.Equal(l.t, key+": charges to its window", loadLimit-remaining(l.t, window, key), admitted)
		assert.Equal(l.t, key+": charges to its log", loadLimit-remaining(l.t, log, key), admitted)
		assert.Equal(l.t, key+": slots still held", loadLimit-remaining(l.t, slots, key), 0)
	}
	assert.Equal(l.t, "charges to the global limit", loadLimit-remaining(l.t, global, ""), total)
}

// slotsInUse lists the slots in which a node has keys.
func slotsInUse(t *testing.T, node *redistest.Server) []int {
	var slots []int
	for _, key := range node.Client().Keys(t.Context(), "*").Val() {
		slots = append(slots, int(node.Client().ClusterKeySlot(t.Context(), key).Val()))
	}
	slices.Sort(slots)
	return slices.Compact(slots)
}

func TestChargesEqualAdmissionsWhileEverySlotInUseMoves(t *testing.T) {
	inBothClusterModes(t, func(t *testing.T, cluster *redistest.Cluster, url string) {
		load := startClusterLoad(t, url)
		var slots [][]int
		for _, node := range cluster.Nodes {
			slots = append(slots, slotsInUse(t, node))
		}
		for i, from := range cluster.Nodes {
			for _, slot := range slots[i] {
				cluster.MoveSlot(slot, from, cluster.Nodes[(i+1)%3], load.awaitCalls)
			}
		}
		load.awaitAdmissions()
		load.audit()
	})
}

func TestChargesEqualAdmissionsThroughAPlannedFailover(t *testing.T) {
	inBothClusterModes(t, func(t *testing.T, cluster *redistest.Cluster, url string) {
		replica := cluster.StartReplica(cluster.Nodes[0])
		load := startClusterLoad(t, url)
		assert.NoError(t, replica.Client().ClusterFailover(t.Context()).Err())
		redistest.Await(t, "the replica to decide", func() bool { return replica.Calls("time") > 20 })
		load.awaitAdmissions()
		load.audit()
	})
}

func TestAKilledClusterNodeIsReplacedByItsReplica(t *testing.T) {
	inBothClusterModes(t, func(t *testing.T, cluster *redistest.Cluster, url string) {
		replica := cluster.StartReplica(cluster.Nodes[0])
		tr := startTrial(t, at(t, url))
		cluster.Nodes[0].Kill()
		redistest.Await(t, "the node's breaker to open", func() bool { return tr.logged("node="+cluster.Nodes[0].Addr) > 0 })
		assert.NoError(t, replica.Client().Do(t.Context(), "cluster", "failover", "takeover").Err())
		redistest.Await(t, "the replica to decide", func() bool { return replica.Calls("time") > 20 })
		redistest.Await(t, "every breaker to close", func() bool { return tr.openings.Load() == tr.closings.Load() })
		tr.recovers(url, false)
	})
}

// keyOn is a client's key whose state lives on the node.
func keyOn(s *Store, node *redistest.Server, limit *store.Limit) string {
	call := redisscript.NewCall("sluice", "", time.Hour)
	for i := 0; ; i++ {
		call.Encode(store.Peek, 0, 0, []store.Entry{{Limit: limit, Key: fmt.Sprint(i)}})
		if s.remote.nodeFor(call.Key()).addr == node.Addr {
			return fmt.Sprint(i)
		}
	}
}

func TestACallThatFailsOnOneNodeSaysWhatItDidOnEach(t *testing.T) {
	inBothClusterModes(t, func(t *testing.T, cluster *redistest.Cluster, url string) {
		s, audit := open(t, url, WithTimeout(2*time.Second)), open(t, url)
		limit := yearly(t, algorithm.FixedWindow, 10)
		well, ill := keyOn(s, cluster.Nodes[0], limit), keyOn(s, cluster.Nodes[1], limit)
		both := func() []store.Entry { return []store.Entry{one(limit, well), one(limit, ill)} }

		cluster.Nodes[1].Freeze()
		err := s.remote.Apply(t.Context(), store.Take, 0, both())
		cluster.Nodes[1].Thaw()
		entries, fates := awaitFates(t, err)
		if fates[0] != store.Ran || entries[0].Charged || fates[1] != store.Ran || !entries[1].Charged {
			t.Errorf("fates %v of %+v; want the first given back and the second charged", fates, entries)
		}
		assert.Equal(t, "left on the node that answered", left(t, audit, limit, well), 10)
		assert.Equal(t, "left on the node that was late", left(t, audit, limit, ill), 9)

		assert.NoError(t, cluster.Nodes[1].Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
		if err := audit.remote.Apply(t.Context(), store.Take, 0, both()); !errors.Is(err, store.ErrNotRun) {
			t.Errorf("a Take that was all given back: %v", err)
		}
		_, fates = awaitFates(t, audit.remote.Apply(t.Context(), store.Adjust, 0, both()))
		if !slices.Equal(fates, []store.Fate{store.Ran, store.NotRun}) {
			t.Errorf("an Adjust that ran on one node has the fates %v", fates)
		}
		assert.Equal(t, "left after the Adjust alone", left(t, audit, limit, well), 9)
	})
}

func TestCrossSlotDecidesManyClientsInOneRun(t *testing.T) {
	t.Parallel()
	const clients = 300
	cluster := redistest.StartCluster(t)
	lim := limiter(t, open(t, cluster.URL()+withCrossSlot, fillingBatches()), "api", sluice.Per(10, year))
	runs := func() (total int) {
		for _, node := range cluster.Nodes {
			total += node.Calls("time")
		}
		return total
	}
	before := runs()
	for _, node := range cluster.Nodes {
		node.Freeze()
	}
	var callers sync.WaitGroup
	var started atomic.Int64
	for i := range clients {
		callers.Go(func() {
			started.Add(1)
			if d, err := lim.Allow(t.Context(), fmt.Sprint(i)); err != nil || d.Degraded || d.Remaining != 9 {
				t.Errorf("client %d: %+v, %v", i, d, err)
			}
		})
	}
	redistest.Await(t, "the callers to start", func() bool { return started.Load() == clients })
	for _, node := range cluster.Nodes {
		node.Thaw()
	}
	callers.Wait()
	if made := runs() - before; made > clients/5 {
		t.Errorf("%d clients took %d runs of the script", clients, made)
	}
}

func TestAProxyThatRefusesCrossSlotRunsIsNamedAtTheStart(t *testing.T) {
	t.Parallel()
	ctx, node := t.Context(), redistest.Start(t, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1")
	assert.NoError(t, node.Client().ClusterAddSlotsRange(ctx, 0, 16383).Err())
	proxy := redistest.StartRelay(t, node.Addr)
	_, port, _ := strings.Cut(proxy.Addr, ":")
	assert.NoError(t, node.Client().ConfigSet(ctx, "cluster-announce-port", port).Err())
	assert.NoError(t, node.Client().ConfigRewrite(ctx).Err())
	assert.NoError(t, node.Client().ClusterSaveConfig(ctx).Err())
	node.Restart() // Redis 6.2 takes its own port from the settings only at the start
	redistest.Await(t, "the node to serve", func() bool {
		return strings.Contains(node.Client().ClusterInfo(ctx).Val(), "cluster_state:ok")
	})
	// The proxy declares the arguments of a script that names no keys.
	proxy.Rewrite("\r\n$1\r\n0\r\n$", "\r\n$1\r\n3\r\n$")

	w := &witness{}
	s := open(t, "redis+cluster://"+proxy.Addr+withCrossSlot, w.option())
	assert.Equal(t, "warnings", w.logged("cross_slot has no effect"), 1)
	works(t, s)
	assert.Equal(t, "errors", w.errors.Load(), 0)
}

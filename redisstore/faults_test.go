//go:build unix

package redisstore

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

const faultTimeout = 300 * time.Millisecond

// A trial is a store under load. Each request of the load has a limiter's key to
// itself, so that one charged twice can be found afterwards.
type trial struct {
	*testing.T
	*witness
	store *Store
	lim   *sluice.Limiter

	stop     func()
	sent     atomic.Int64
	exact    atomic.Int64
	admitted sync.Map // id -> true, for those that Redis admitted
}

func startTrial(t *testing.T, connect func(...Option) *Store) *trial {
	tr := &trial{T: t, witness: &witness{}}
	tr.store = connect(WithTimeout(faultTimeout), tr.option())
	tr.lim = limiter(t, tr.store, "load", sluice.Per(10, year))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	var callers sync.WaitGroup
	tr.stop = func() { cancel(); callers.Wait() }
	t.Cleanup(tr.stop)
	// Waits are counted in ticks, which stop when a busy machine stalls the whole process.
	const tick = 10 * time.Millisecond
	var ticks atomic.Int64
	callers.Go(func() {
		for pace := time.Tick(tick); ctx.Err() == nil; <-pace {
			ticks.Add(1)
		}
	})
	for range 8 {
		callers.Go(func() {
			for pace := time.Tick(tick); ctx.Err() == nil; <-pace {
				id, began := tr.sent.Add(1), ticks.Load()
				if d, err := tr.lim.Allow(context.Background(), fmt.Sprint(id)); err != nil || !d.Allowed {
					t.Errorf("request %d: %+v, %v", id, d, err)
				} else if !d.Degraded {
					tr.admitted.Store(id, true)
					tr.exact.Add(1)
				}
				if waited := time.Duration(ticks.Load()-began) * tick; waited > 2*faultTimeout {
					t.Errorf("request %d waited %v, with a timeout of %v", id, waited, faultTimeout)
				}
			}
		})
	}
	tr.awaitLoad()
	return tr
}

func at(t *testing.T, url string) func(...Option) *Store {
	return func(options ...Option) *Store { return open(t, url, options...) }
}

func (tr *trial) awaitLoad() {
	tr.Helper()
	before := tr.exact.Load()
	redistest.Await(tr, "Redis to decide the load", func() bool { return tr.exact.Load() > before+30 })
}

// failsOver checks each failure mode once the breaker is open.
func (tr *trial) failsOver() {
	tr.Helper()
	redistest.Await(tr, "the breaker to open", func() bool { return tr.openings.Load() > tr.closings.Load() })
	for mode, want := range map[sluice.FailureMode]int{sluice.FailLocal: 2, sluice.FailOpen: 10, sluice.FailClosed: 0} {
		lim := limiter(tr, tr.store, fmt.Sprint("mode", mode), sluice.Per(6, year), sluice.OnFailure(mode), sluice.WithInstances(3))
		admitted := 0
		for range 10 {
			d := allow(tr, lim, "alice")
			if !d.Degraded || (d.Outcome == sluice.Unavailable) != (mode == sluice.FailClosed) {
				tr.Errorf("mode %v: %+v", mode, d)
			}
			if d.Allowed {
				admitted++
			}
		}
		if admitted != want {
			tr.Errorf("mode %v admitted %d of 10, want %d", mode, admitted, want)
		}
	}
}

// recovers checks that limiting is exact again, and that nothing was charged
// twice. Unless the fault loses data, whatever Redis admitted is still charged.
func (tr *trial) recovers(url string, keepsData bool) {
	tr.Helper()
	tr.awaitLoad()
	tr.stop()
	lim, round := limiter(tr, tr.store, "after", sluice.Per(5, year)), 0
	redistest.Await(tr, "eight decisions in a row from Redis", func() bool {
		round++
		for i := range 8 {
			d := allow(tr, lim, fmt.Sprint(round))
			if d.Degraded {
				return false
			}
			if d.Allowed != (i < 5) {
				tr.Fatalf("request %d of a limit of 5: %+v", i+1, d)
			}
		}
		return true
	})
	audit := limiter(tr, open(tr, url), "load", sluice.Per(10, year))
	for id := range tr.sent.Load() + 1 {
		_, admitted := tr.admitted.Load(id)
		if used := 10 - remaining(tr, audit, fmt.Sprint(id)); used > 1 || admitted && keepsData && used != 1 {
			tr.Fatalf("request %d was charged %d times", id, used)
		}
	}
	assert.NoError(tr, tr.store.Close())
	if down, up := tr.logged("is unavailable"), tr.logged("available again"); tr.store.remote.cluster == nil && (down != tr.openings.Load() || up != tr.closings.Load()) {
		tr.Errorf("logged %d outages and %d recoveries, for %d and %d", down, up, tr.openings.Load(), tr.closings.Load())
	}
}

func TestRedisIsKilledAndRestarted(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	tr := startTrial(t, at(t, server.URL()))
	server.Kill()
	tr.failsOver()
	server.Restart()
	tr.recovers(server.URL(), false)
}

// own connects through a client that would wait for ever, and send again.
func own(t *testing.T, addr string) func(...Option) *Store {
	return func(options ...Option) *Store {
		client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: -1, MaxRetries: 5})
		s, err := New(client, options...)
		assert.NoError(t, err)
		t.Cleanup(func() { _, _ = client.Close(), s.Close() })
		return s
	}
}

func TestRedisFreezes(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"from a URL", "the user's own"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			connect := at(t, server.URL())
			if client != "from a URL" {
				connect = own(t, server.Addr)
			}
			tr := startTrial(t, connect)
			server.Freeze()
			tr.failsOver()
			before := tr.sent.Load()
			if err := tr.lim.Reset(t.Context(), "during"); err == nil || tr.store.remote.defaultNode.breaker.err() == nil {
				t.Errorf("a call got past the open breaker: %v", err)
			}
			redistest.Await(t, "the load to go on", func() bool { return tr.sent.Load() > before+50 })
			server.Thaw()
			tr.recovers(server.URL(), true)
		})
	}
}

func TestScriptsAreFlushed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	tr := startTrial(t, at(t, server.URL()))
	lim := limiter(t, open(t, server.URL()), "api", sluice.Per(10, year))
	for i := range int64(5) {
		assert.NoError(t, server.Client().ScriptFlush(t.Context()).Err())
		if d := allow(t, lim, "alice"); d.Degraded || d.Remaining != 9-i {
			t.Errorf("after flush %d: %+v", i+1, d)
		}
	}
	tr.recovers(server.URL(), true)
}

func TestRedisStopsTakingWrites(t *testing.T) {
	t.Parallel()
	for cause, commands := range map[string][2][]any{
		"OOM":      {{"config", "set", "maxmemory", "1"}, {"config", "set", "maxmemory", "0"}},
		"READONLY": {{"replicaof", "127.0.0.1"}, {"replicaof", "no", "one"}},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			tr := startTrial(t, at(t, server.URL()))
			if _, port, _ := strings.Cut(server.Addr, ":"); cause == "READONLY" {
				commands[0] = append(commands[0], port) // a replica of itself keeps its data
			}
			assert.NoError(t, server.Client().Do(t.Context(), commands[0]...).Err())
			redistest.Await(t, "the cause to be logged", func() bool { return tr.logged(cause) > 0 })
			tr.failsOver()
			assert.NoError(t, server.Client().Do(t.Context(), commands[1]...).Err())
			tr.recovers(server.URL(), true)
		})
	}
}

func TestAConnectionIsCutAfterTheScriptRan(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(t *testing.T, addr string) func(...Option) *Store{
		"from a URL":     func(t *testing.T, addr string) func(...Option) *Store { return at(t, "redis://"+addr) },
		"the user's own": own,
		"cluster": func(t *testing.T, addr string) func(...Option) *Store {
			return func(options ...Option) *Store {
				client := redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
					return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
				}})
				s, err := New(client, options...)
				assert.NoError(t, err)
				t.Cleanup(func() { _, _ = client.Close(), s.Close() })
				return s
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			relay := redistest.StartRelay(t, server.Addr)
			tr := startTrial(t, connect(t, relay.Addr))
			for range 5 {
				tr.awaitLoad()
				relay.HoldReplies()
				scriptsRun, sent := server.Calls("time"), tr.sent.Load()
				redistest.Await(t, "a script to run, or the calls in flight to time out", func() bool {
					return server.Calls("time") > scriptsRun || tr.sent.Load() > sent+8
				})
				relay.Cut()
				relay.Resume()
			}
			tr.recovers(server.URL(), true)
			if tr.errors.Load() == 0 {
				t.Error("the observer heard of no failure")
			}
		})
	}
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t)
	tr := startTrial(t, at(t, group.URL()))
	quota := limiter(t, open(t, group.URL()), "quota", sluice.Per(10, year))
	allow(t, quota, "alice")
	redistest.Await(t, "the charge to reach the replica", func() bool {
		return len(group.Replica.Client().Keys(t.Context(), "*:quota").Val()) > 0
	})
	group.Monitor.Freeze() // so that the outage lasts until it has been checked
	group.Primary.Kill()
	tr.failsOver()
	group.Monitor.Thaw()
	tr.recovers(group.URL(), false)
	if left := remaining(t, quota, "alice"); left != 9 {
		t.Errorf("the new primary has %d left, want 9", left)
	}
}

// The old primary stays up and takes writes, so only the announcement tells.
func TestSentinelAnnouncesAFailover(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t)
	// The Sentinel cannot demote it or close its connections either.
	assert.NoError(t, group.Primary.Client().Do(t.Context(), "acl", "setuser", "default", "-slaveof", "-replicaof", "-client").Err())
	lim := limiter(t, open(t, group.URL()), "api", sluice.Per(1e9, year))
	allow(t, lim, "alice")
	redistest.Await(t, "the Sentinel to begin", func() bool {
		return group.Monitor.Client().Do(t.Context(), "sentinel", "failover", "main").Err() == nil
	})
	redistest.Await(t, "the new primary to decide", func() bool {
		allow(t, lim, "alice")
		return group.Replica.Calls("time") > 0
	})
}

package redisstore

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

// While the relay holds the replies, Redis is as far away as can be. Every call must
// still reach it, in one trip, on the connection that was opened at the start.
func TestCallsToADistantServerWaitForNothingButTheirOwnReply(t *testing.T) {
	t.Parallel()
	const calls, limit = 40, 25
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr)
	lim := limiter(t, open(t, relay.URL()), "api", sluice.Per(limit, year))
	connections, scriptsRun := relay.Connections(), server.Calls("time")

	relay.HoldReplies()
	decisions := make([]sluice.Decision, calls)
	var callers sync.WaitGroup
	for i := range calls {
		callers.Go(func() { decisions[i], _ = lim.Allow(t.Context(), "alice") })
		redistest.Await(t, "the call to reach Redis", func() bool { return server.Calls("time") == scriptsRun+i+1 })
	}
	relay.Resume()
	callers.Wait()
	for i, d := range decisions {
		if d.Degraded || d.Allowed != (i < limit) || d.Remaining != int64(max(limit-i-1, 0)) {
			t.Errorf("call %d: %+v", i+1, d)
		}
	}
	assert.Equal(t, "connections opened for the calls", relay.Connections()-connections, 0)
}

func TestALostConnectionIsOpenedAgainBeforeACallNeedsIt(t *testing.T) {
	t.Parallel()
	relay, w := redistest.StartRelay(t, redistest.Start(t).Addr), &witness{}
	lim := limiter(t, open(t, relay.URL(), w.option()), "api", sluice.Per(5, year))
	time.Sleep(stableAfter)
	connections := relay.Connections()
	relay.Cut()
	redistest.Await(t, "a new connection", func() bool { return relay.Connections() > connections })
	if d := allow(t, lim, "alice"); d.Degraded || w.errors.Load() > 0 {
		t.Errorf("%+v, and %d errors", d, w.errors.Load())
	}
}

// openBehindRelay gives a store that times out soon, and one that looks at Redis directly.
func openBehindRelay(t *testing.T) (s, audit *Store, relay *redistest.Relay) {
	server := redistest.Start(t)
	relay = redistest.StartRelay(t, server.Addr)
	s = open(t, relay.URL(), WithTimeout(time.Second))
	left(t, s, yearly(t, algorithm.TokenBucket, 1), "anyone")
	return s, open(t, server.URL()), relay
}

func TestALateAnswerFreesItsSlotsAndSaysWhatItCharged(t *testing.T) {
	t.Parallel()
	s, audit, relay := openBehindRelay(t)
	slots, quota := yearly(t, algorithm.Concurrent, 3), yearly(t, algorithm.FixedWindow, 10)
	relay.Pause()
	var failures []error
	for range failuresToOpen { // the slots must come back though the breaker opens
		failures = append(failures, s.remote.Apply(t.Context(), store.Take, 0, []store.Entry{one(slots, "alice"), one(quota, "alice")}))
	}
	relay.Resume()
	for i, err := range failures {
		entries, fates := awaitFates(t, err)
		assert.Equal(t, "fate", fates[1], store.Ran)
		assert.Equal(t, "the slot is still charged", entries[0].Charged, false)
		assert.Equal(t, "the quota is still charged", entries[1].Charged, true)
		assert.Equal(t, "left by the late answer", entries[1].Remaining, int64(9-i))
	}
	redistest.Await(t, "the slots to be free", func() bool { return left(t, audit, slots, "alice") == 3 })
	assert.Equal(t, "quota left", left(t, audit, quota, "alice"), 7)
}

func TestACallWhoseAnswerIsLostIsDoubtful(t *testing.T) {
	t.Parallel()
	s, audit, relay := openBehindRelay(t)
	quota := yearly(t, algorithm.FixedWindow, 10)
	relay.HoldReplies()
	err := s.remote.Apply(t.Context(), store.Adjust, 0, []store.Entry{one(quota, "alice")})
	redistest.Await(t, "the call to run", func() bool { return left(t, audit, quota, "alice") == 9 })
	relay.Cut()
	relay.Resume()
	_, fates := awaitFates(t, err)
	assert.Equal(t, "fate", fates[0], store.Doubtful)
	assert.Equal(t, "left once the store is connected again", left(t, s, quota, "alice"), 9)
}

func TestCloseResolvesWhatIsPending(t *testing.T) {
	t.Parallel()
	s, _, relay := openBehindRelay(t)
	relay.Pause()
	err := s.remote.Apply(t.Context(), store.Take, 0, []store.Entry{one(yearly(t, algorithm.FixedWindow, 10), "alice")})
	assert.NoError(t, s.Close())
	_, fates := awaitFates(t, err)
	assert.Equal(t, "fate", fates[0], store.Doubtful)
}

func TestACallThatCannotHaveRunSaysSo(t *testing.T) {
	t.Parallel()
	quota := yearly(t, algorithm.FixedWindow, 10)
	for name, fail := range map[string]func(*redistest.Server, *Store){
		"the server is full": func(server *redistest.Server, _ *Store) {
			assert.NoError(t, server.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
		},
		"the server is down": func(server *redistest.Server, s *Store) {
			server.Kill()
			redistest.Await(t, "the store to notice", func() bool { return !s.remote.defaultNode.link.connected() })
		},
		"the store is closed": func(_ *redistest.Server, s *Store) { _ = s.Close() },
	} {
		server := redistest.Start(t)
		s := open(t, server.URL())
		fail(server, s)
		for range failuresToOpen + 1 { // before the breaker opens, and after
			if err := s.remote.Apply(t.Context(), store.Take, 0, []store.Entry{one(quota, "alice")}); !errors.Is(err, store.ErrNotRun) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

package redisstore

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

// A relayed is a store that reaches Redis through a relay, with what it has reported.
type relayed struct {
	*Store
	relay *redistest.Relay

	bypassed                          atomic.Bool
	degraded, sent, doubtful, dropped atomic.Int64
}

func openRelayed(t *testing.T, relay *redistest.Relay, options ...Option) *relayed {
	r := &relayed{relay: relay}
	observer := WithObserver(&sluice.Observer{
		Breaker:  func(e sluice.BreakerEvent) { r.bypassed.Store(e.Open) },
		Degraded: func(sluice.DegradedEvent) { r.degraded.Add(1) },
		Backlog: func(e sluice.BacklogEvent) {
			r.sent.Add(int64(e.Sent))
			r.doubtful.Add(int64(e.Doubtful))
			r.dropped.Add(int64(e.Dropped))
		},
	})
	r.Store = open(t, relay.URL(), append(options, observer)...)
	return r
}

// cutOff takes Redis away, and returns once the store has stopped calling it.
func (r *relayed) cutOff(t *testing.T) {
	r.relay.Refuse(true)
	r.relay.Cut()
	lim := limiter(t, r.Store, "probe", perYear(1))
	redistest.Await(t, "the breaker to open", func() bool {
		_, err := lim.Peek(t.Context(), "")
		return err == nil && r.bypassed.Load()
	})
}

func perYear(n int64) sluice.Limit { return sluice.Per(n, year) }

func spendAll(t *testing.T, lim *sluice.Limiter, key string) (admitted int) {
	for allow(t, lim, key).Allowed {
		admitted++
	}
	return admitted
}

func awaitRemaining(t *testing.T, lim *sluice.Limiter, key string, want int64) {
	t.Helper()
	redistest.Await(t, key+" to have "+strconv.FormatInt(want, 10)+" left", func() bool { return remaining(t, lim, key) == want })
}

func TestAQuotaComesThroughAnOutageWhole(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := openRelayed(t, redistest.StartRelay(t, server.Addr))
	direct := open(t, server.URL())
	algorithms := []sluice.Algorithm{sluice.FixedWindow, sluice.TokenBucket, sluice.GCRA, sluice.SlidingLog, sluice.SlidingCounter}
	quota := func(s *Store, a sluice.Algorithm) *sluice.Limiter {
		return limiter(t, s, a.String(), perYear(90).Using(a), sluice.WithInstances(3))
	}
	for _, a := range algorithms {
		assert.Must(quota(s.Store, a).AllowN(t.Context(), "spent", 90))
		assert.Must(quota(s.Store, a).AllowN(t.Context(), "half", 45))
	}

	s.cutOff(t)
	for _, a := range algorithms {
		for key, want := range map[string]int{"spent": 0, "half": 15, "new": 30} {
			assert.Equal(t, a.String()+" admits of "+key, spendAll(t, quota(s.Store, a), key), want)
		}
	}
	assert.Equal(t, "degraded decisions", s.degraded.Load(), int64(len(algorithms)*(45+3)))

	s.relay.Refuse(false)
	redistest.Await(t, "the backlog to be sent", func() bool { return s.sent.Load() == int64(2*len(algorithms)) })
	for _, a := range algorithms {
		for key, want := range map[string]int64{"spent": 0, "half": 30, "new": 60} {
			assert.Equal(t, a.String()+" has left of "+key, remaining(t, quota(direct, a), key), want)
		}
	}
}

func TestASettlementAndAReleaseWaitForRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := openRelayed(t, redistest.StartRelay(t, server.Addr))
	direct := open(t, server.URL())
	tokens := limiter(t, s.Store, "tokens", perYear(100_000))
	slots := limiter(t, s.Store, "slots", sluice.Concurrent(2))
	call := assert.Must(sluice.Reserve(t.Context(), tokens.Charge("key", 90_008), slots.Charge("key", 1)))

	s.cutOff(t)
	if call.Settle(t.Context(), tokens.Charge("key", 30)) == nil {
		t.Error("a settlement that Redis has not seen reported success")
	}
	s.relay.Refuse(false)
	awaitRemaining(t, limiter(t, direct, "tokens", perYear(100_000)), "key", 100_000-30)
	awaitRemaining(t, limiter(t, direct, "slots", sluice.Concurrent(2)), "key", 2)
}

func TestALateAnswerIsNotChargedTwice(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := openRelayed(t, redistest.StartRelay(t, server.Addr), WithTimeout(200*time.Millisecond))
	lim := limiter(t, s.Store, "api", perYear(30), sluice.WithInstances(10))
	direct := limiter(t, open(t, server.URL()), "api", perYear(30))
	assert.Equal(t, "left at first", remaining(t, lim, "key"), 30)

	// Redis runs these, and the fallback has room for three.
	s.relay.HoldReplies()
	var admitted atomic.Int64
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if d, _ := lim.Allow(t.Context(), "key"); d.Allowed {
				admitted.Add(1)
			}
		})
	}
	calls.Wait()
	assert.Equal(t, "admitted", admitted.Load(), 3)
	s.relay.Resume()
	awaitRemaining(t, direct, "key", 27)
	assert.NoError(t, s.Close())
	assert.Equal(t, "left once all is sent", remaining(t, direct, "key"), 27)
}

func TestACallWhoseAnswerIsLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := openRelayed(t, redistest.StartRelay(t, server.Addr))
	lim := limiter(t, s.Store, "api", perYear(30))
	direct := limiter(t, open(t, server.URL()), "api", perYear(30))
	allow(t, lim, "key")

	s.relay.HoldReplies()
	decided := make(chan sluice.Decision)
	go func() { decided <- assert.Must(lim.Allow(context.Background(), "key")) }()
	awaitRemaining(t, direct, "key", 28)
	s.relay.Cut()
	s.relay.Resume()
	if d := <-decided; !d.Allowed || !d.Degraded {
		t.Errorf("got %+v, want the fallback to admit it", d)
	}
	assert.NoError(t, s.Close())
	assert.Equal(t, "left", remaining(t, direct, "key"), 28)
	assert.Equal(t, "doubtful updates", s.doubtful.Load(), 1)
}

func TestCloseSendsTheBacklog(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := openRelayed(t, redistest.StartRelay(t, server.Addr))
	s.cutOff(t)
	assert.Must(limiter(t, s.Store, "api", perYear(30)).AllowN(t.Context(), "key", 7))
	s.relay.Refuse(false)
	redistest.Await(t, "the breaker to close", func() bool { return !s.bypassed.Load() })
	assert.NoError(t, s.Close())
	assert.Equal(t, "left", remaining(t, limiter(t, open(t, server.URL()), "api", perYear(30)), "key"), 23)
}

// Three instances ask 25 times for each of 100 keys, while Redis is paused for
// 120 ms in every 200. How many they admit depends on timing, and is only logged.
func TestAFlappingRedisEndsWithWhatWasGiven(t *testing.T) {
	t.Parallel()
	const keys, quota, instances = 100, 9, 3
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr)
	var stores []*relayed
	var limiters []*sluice.Limiter
	for range instances {
		s := openRelayed(t, relay, WithTimeout(100*time.Millisecond), WithLogger(slog.New(slog.DiscardHandler)))
		stores = append(stores, s)
		limiters = append(limiters, limiter(t, s.Store, "api", perYear(quota), sluice.WithInstances(instances)))
	}
	for _, lim := range limiters {
		remaining(t, lim, "spent")
		spendAll(t, lim, "spent")
	}

	var given [keys]atomic.Int64
	var givenToSpent atomic.Int64
	ask := func(lim *sluice.Limiter, key string, admitted *atomic.Int64) {
		if d, _ := lim.Allow(t.Context(), key); d.Allowed {
			admitted.Add(1)
		}
	}
	var calls sync.WaitGroup
	for i := range 25 * keys {
		// 750 calls a second, so 150 in each 200 ms.
		switch i % 150 {
		case 0:
			relay.Pause()
		case 90:
			relay.Resume()
		}
		lim := limiters[i%instances]
		calls.Go(func() { ask(lim, strconv.Itoa(i%keys), &given[i%keys]) })
		if i%10 == 0 {
			calls.Go(func() { ask(lim, "spent", &givenToSpent) })
			time.Sleep(10 * time.Second / 750)
		}
	}
	relay.Resume()
	calls.Wait()
	assert.Equal(t, "admitted of a spent quota", givenToSpent.Load(), 0)

	direct := limiter(t, open(t, server.URL()), "api", perYear(quota))
	var total, degraded int64
	for key := range keys {
		total += given[key].Load()
		awaitRemaining(t, direct, strconv.Itoa(key), max(quota-given[key].Load(), 0))
	}
	for _, s := range stores {
		degraded += s.degraded.Load()
	}
	if degraded == 0 {
		t.Error("no call outlasted its timeout")
	}
	t.Logf("%d admitted for %d; %d decisions were degraded", total, keys*quota, degraded)
}

func TestAConnectionThatNeverAnsweredLosesNoCharge(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := openRelayed(t, redistest.StartRelay(t, server.Addr))
	lim := limiter(t, s.Store, "quota", perYear(100))
	s.relay.Refuse(true)
	s.remote.defaultNode.link.disconnect()
	for range 10 {
		assert.Equal(t, "degraded", allow(t, lim, "k").Degraded, true)
	}
	s.relay.Refuse(false)
	awaitRemaining(t, limiter(t, open(t, server.URL()), "quota", perYear(100)), "k", 90)
	assert.Equal(t, "doubtful updates", s.doubtful.Load(), 0)
}

package memory_test

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/internal/store/storetest"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestSuite(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, clock func() time.Time) store.Store {
		return memory.New(memory.Options{Clock: clock})
	})
}

func TestSuiteWithAHashKey(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, clock func() time.Time) store.Store {
		return memory.New(memory.Options{Clock: clock, HashKey: &memory.HashKey{1}})
	})
}

func limit(t *testing.T, n int64, period time.Duration, kind algorithm.Kind) *store.Limit {
	t.Helper()
	l, err := store.NewLimit("test", algorithm.Spec{N: n, Period: period, Kind: kind})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func take(s *memory.Store, l *store.Limit, key string, cost int64) store.Result {
	entries := []store.Entry{{Limit: l, Key: key, Cost: cost, Need: cost}}
	s.ApplyHere(store.Take, 0, entries)
	return entries[0].Result
}

func stopped() time.Time { return time.Unix(2e9, 0) }

func TestTakeOneDecidesLikeApply(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, kind := range []algorithm.Kind{algorithm.TokenBucket, algorithm.GCRA, algorithm.FixedWindow, algorithm.SlidingCounter, algorithm.LeakyBucket} {
		now := stopped()
		clock := memory.Options{Clock: func() time.Time { return now }}
		one, many, l := memory.New(clock), memory.New(clock), limit(t, 7, 10*time.Second, kind)
		for i := range 2000 {
			now = now.Add(time.Duration(rng.Int64N(9e9)-3e9) / 3 * time.Duration(1+i%2*2))
			cost := 1 + rng.Int64N(7)
			got := one.TakeOne(l, "key", cost, true)
			want := take(many, l, "key", cost)
			if got != (memory.Taken{RetryAfter: want.RetryAfter, Remaining: want.Remaining, Next: want.Next, Reset: want.Reset}) {
				t.Fatalf("%s, call %d: got %+v, want %+v", kind, i, got, want)
			}
		}
	}
}

func TestNoLiveStateIsLostBelowTheCap(t *testing.T) {
	now := stopped()
	s := memory.New(memory.Options{Clock: func() time.Time { return now }})
	long, short := limit(t, 5, time.Hour, algorithm.SlidingLog), limit(t, 5, time.Millisecond, algorithm.GCRA)
	const keys = 20_000
	for i := range keys {
		now = now.Add(time.Millisecond)
		take(s, long, strconv.Itoa(i), int64(1+i%4))
		for j := range 3 {
			s.TakeOne(short, strconv.Itoa(3*i+j), 1, false)
		}
	}
	for i := range keys {
		if got, want := take(s, long, strconv.Itoa(i), 0).Remaining, int64(4-i%4); got != want {
			t.Fatalf("key %d has %d left, want %d", i, got, want)
		}
	}
	if stats := s.Stats(); stats.Evicted != 0 || stats.Keys >= 3*keys {
		t.Errorf("got %+v, want no eviction and the short-lived states reclaimed", stats)
	}
}

func TestALogKeepsItsOwnTimesWhileOthersComeAndGo(t *testing.T) {
	now := stopped()
	s := memory.New(memory.Options{MaxBytes: memory.MinBytes, Clock: func() time.Time { return now }})
	l := limit(t, 10, time.Hour, algorithm.SlidingLog)
	const keys = 1000
	for i := range keys {
		for j := range 30 {
			take(s, l, "passing"+strconv.Itoa(30*i+j), 1)
		}
		take(s, l, strconv.Itoa(i), 10)
		now = now.Add(time.Second)
	}
	for i := range keys {
		if got, want := take(s, l, strconv.Itoa(i), 1).RetryAfter, (time.Hour - time.Duration(keys-i)*time.Second).Microseconds(); got != want {
			t.Fatalf("key %d must wait %d µs, want %d", i, got, want)
		}
	}
	if stats := s.Stats(); stats.Evicted < 20*keys {
		t.Errorf("got %+v, want most of the passing keys evicted", stats)
	}
}

func TestWithinARuleTheLeastUsedKeysAreEvicted(t *testing.T) {
	for _, kind := range []algorithm.Kind{algorithm.TokenBucket, algorithm.FixedWindow, algorithm.SlidingLog} {
		s := memory.New(memory.Options{MaxBytes: memory.MinBytes, Clock: stopped})
		l, slots := limit(t, 10, time.Hour, kind), limit(t, 1000, 0, algorithm.Concurrent)
		for i := range 500 {
			take(s, l, "spent"+strconv.Itoa(i), 10)
			take(s, slots, strconv.Itoa(i), 1)
		}
		var wg sync.WaitGroup
		for g := range 4 {
			wg.Go(func() {
				for i := range 20_000 {
					if key := strconv.Itoa(4*i + g); memory.CanTakeOne(l) && g%2 == 0 {
						s.TakeOne(l, key, 1, false)
					} else {
						take(s, l, key, 1)
					}
				}
			})
		}
		wg.Wait()
		if stats := s.Stats(); stats.Bytes > memory.MinBytes || stats.Evicted == 0 || stats.Bytes < memory.MinBytes/2 {
			t.Errorf("%s: got %+v, want evictions and most of the cap in use", kind, stats)
		}
		for i := range 500 {
			if left, free := take(s, l, "spent"+strconv.Itoa(i), 0).Remaining, take(s, slots, strconv.Itoa(i), 0).Remaining; left != 0 || free != 999 {
				t.Fatalf("%s: key %d has %d left and %d slots free, want 0 and 999", kind, i, left, free)
			}
		}
	}
}

func TestIdleKeysGiveTheirMemoryBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New(memory.Options{})
		bucket, log := limit(t, 1, time.Minute, algorithm.GCRA), limit(t, 1, time.Minute, algorithm.SlidingLog)
		for round := range 2 {
			for i := range 20_000 {
				s.TakeOne(bucket, strconv.Itoa(i), 1, false)
				take(s, log, strconv.Itoa(i), 1)
			}
			time.Sleep(59 * time.Second)
			if stats := s.Stats(); stats.Keys != 40_000 {
				t.Fatalf("round %d, while in use: %+v", round, stats)
			}
			time.Sleep(5 * time.Second)
			if stats := s.Stats(); stats != (memory.Stats{}) {
				t.Fatalf("round %d, once idle: %+v", round, stats)
			}
		}
	})
}

func TestAStoreInUseIsCollectedWithoutClosing(t *testing.T) {
	collected := make(chan struct{})
	s := memory.New(memory.Options{})
	s.TakeOne(limit(t, 1, time.Hour, algorithm.GCRA), "key", 1, false)
	runtime.AddCleanup(s, func(c chan struct{}) { close(c) }, collected)
	for timeout := time.After(time.Minute); ; {
		runtime.GC()
		select {
		case <-collected:
			return
		case <-timeout:
			t.Fatal("the store is still reachable")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func TestTheDefaultCapHoldsMillionsOfKeys(t *testing.T) {
	// A 64th of the cap and of the keys: tables grow in proportion.
	s, l := memory.New(memory.Options{MaxBytes: memory.DefaultMaxBytes / 64, Clock: stopped}), limit(t, 1, time.Hour, algorithm.TokenBucket)
	const keys = 4_000_000 / 64
	for i := range keys {
		s.TakeOne(l, strconv.Itoa(i), 1, false)
	}
	if stats := s.Stats(); stats.Keys != keys || stats.Bytes > 48*keys {
		t.Errorf("got %+v, want %d keys in at most 48 bytes each", stats, keys)
	}
}

func TestMemoryFollowsAdmissionsAndNotKeyLengthLimitOrCost(t *testing.T) {
	bytes := func(key string, n, cost int64, requests int) int64 {
		now := stopped()
		s, l := memory.New(memory.Options{Clock: func() time.Time { return now }}), limit(t, n, time.Hour, algorithm.SlidingLog)
		for range requests {
			now = now.Add(time.Millisecond)
			take(s, l, key, cost)
		}
		return s.Stats().Bytes
	}
	small := bytes("k", 10, 1, 10)
	for what, got := range map[string]int64{
		"a 1 MiB key":           bytes(strings.Repeat("k", 1<<20), 10, 1, 10),
		"a huge limit and cost": bytes("k", 1e12, 1e11, 10),
		"many refusals":         bytes("k", 10, 1, 5000),
	} {
		if got != small {
			t.Errorf("%s takes %d bytes, want %d", what, got, small)
		}
	}
	if got := bytes("k", 5000, 1, 5000); got < 16*5000 || got > 32*5000 {
		t.Errorf("5,000 admissions take %d bytes, want 16 to 32 each", got)
	}
}

func TestCallsAcrossStoresInAnyOrderAreAtomic(t *testing.T) {
	stores := []*memory.Store{memory.New(memory.Options{Clock: stopped}), memory.New(memory.Options{Clock: stopped})}
	l := limit(t, 3000, time.Hour, algorithm.TokenBucket)
	var wg sync.WaitGroup
	for g := range 4 {
		wg.Go(func() {
			for range 1000 {
				entries := []store.Entry{{Limit: l, Key: "key", Cost: 1, Need: 1}, {Limit: l, Key: "key", Cost: 1, Need: 1}}
				entries[g%2].Cost, entries[g%2].Need = 2, 2
				memory.ApplyAcross(func(i int) *memory.Store { return stores[(i+g)%2] }, store.Take, 0, entries)
			}
		})
	}
	wg.Wait()
	if first, second := take(stores[0], l, "key", 0).Remaining, take(stores[1], l, "key", 0).Remaining; first != 0 || second != 1500 {
		t.Errorf("got %d and %d left, want 0 and 1500", first, second)
	}
}

func TestOneRulesFloodErasesNoQuotaOfAnother(t *testing.T) {
	for _, floodKind := range []algorithm.Kind{algorithm.FixedWindow, algorithm.TokenBucket, algorithm.SlidingLog} {
		// The second number is close to half of what the store can hold.
		for _, clients := range []int{100, 10_000} {
			s := memory.New(memory.Options{MaxBytes: memory.MinBytes, Clock: stopped})
			quota := assert.Must(store.NewLimit("quota", algorithm.Spec{N: 1000, Calendar: algorithm.Month}))
			signup := assert.Must(store.NewLimit("signup", algorithm.Spec{N: 1, Period: 24 * time.Hour, Kind: floodKind}))
			spent := func(client int) int64 { return int64(1000 - client%1000) }
			for i := range clients {
				take(s, quota, strconv.Itoa(i), spent(i))
			}
			for i := range 100_000 {
				take(s, signup, strconv.Itoa(i), 1)
			}
			forgotten := 0
			for i := range clients {
				if s.InUse(quota, strconv.Itoa(i)) != spent(i) {
					forgotten++
				}
			}
			stats := s.Stats()
			if forgotten > 0 || stats.Evicted < 50_000 || stats.Bytes > memory.MinBytes {
				t.Errorf("%s: %d of %d quotas were forgotten, with %+v", floodKind, forgotten, clients, stats)
			}
		}
	}
}

func TestManyRulesOfOneSizeStayWithinTheCap(t *testing.T) {
	s := memory.New(memory.Options{MaxBytes: memory.MinBytes, Clock: stopped})
	var rules []*store.Limit
	for i := range 200 {
		rules = append(rules, assert.Must(store.NewLimit(strconv.Itoa(i), algorithm.Spec{N: 1, Period: time.Hour})))
	}
	for i := range 100_000 {
		s.TakeOne(rules[i%len(rules)], strconv.Itoa(i), 1, false)
		if i%1000 == 0 && s.Stats().Bytes > memory.MinBytes {
			t.Fatalf("after %d keys: %+v", i, s.Stats())
		}
	}
	if stats := s.Stats(); stats.Bytes < memory.MinBytes/2 {
		t.Errorf("got %+v, want most of the cap in use", stats)
	}
}

// The shortcut locks only its slot, while other calls grow the table, sweep it
// and move that slot.
func TestNoChargeIsLostWhileStatesMove(t *testing.T) {
	var micros atomic.Int64
	micros.Store(stopped().UnixMicro())
	s := memory.New(memory.Options{Clock: func() time.Time { return time.UnixMicro(micros.Load()) }})
	counted := limit(t, 1e9, 24*time.Hour, algorithm.FixedWindow)
	passing := limit(t, 1, time.Millisecond, algorithm.GCRA)
	const keys, rounds, callers = 200, 150, 4

	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := range keys * rounds {
				key := strconv.Itoa(i % keys)
				if caller == 0 {
					take(s, counted, key, 1)
				} else {
					s.TakeOne(counted, key, 1, false)
				}
				micros.Add(1)
				s.TakeOne(passing, strconv.Itoa(callers*i+caller), 1, false)
			}
		})
	}
	wg.Wait()
	for i := range keys {
		assert.Equal(t, "charged", s.InUse(counted, strconv.Itoa(i)), rounds*callers)
	}
}

func TestEntriesWhoseHashesCollideDoNotHang(t *testing.T) {
	s := memory.New(memory.Options{Clock: stopped})
	l := limit(t, 10, time.Hour, algorithm.TokenBucket)
	for range 2 {
		s.ApplyHere(store.Take, 0, []store.Entry{{Limit: l, Key: "key", Cost: 1, Need: 1}, {Limit: l, Key: "key", Cost: 1, Need: 1}})
	}
	assert.Equal(t, "in use", s.InUse(l, "key"), 2)
}

func TestSetInUseReplacesAState(t *testing.T) {
	for kind := algorithm.TokenBucket; kind < algorithm.Concurrent; kind++ {
		now := stopped()
		s := memory.New(memory.Options{Clock: func() time.Time { return now }})
		l := limit(t, 10, time.Hour, kind)
		assert.Equal(t, "at first", s.InUse(l, "key"), 0)
		take(s, l, "key", 7)
		for _, n := range []int64{3, 25, 0, 10} {
			s.SetInUse(l, "key", n)
			assert.Equal(t, kind.String(), s.InUse(l, "key"), n)
		}
		assert.Equal(t, "outcome", take(s, l, "key", 1).Outcome, store.Refused)
		now = now.Add(2 * time.Hour)
		assert.Equal(t, "two periods later", s.InUse(l, "key"), 0)
	}
}

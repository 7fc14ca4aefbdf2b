package redisstore

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

// testdata/v1.json is what the first release wrote: strings in hexadecimal, and
// sorted sets as members in hexadecimal with their scores (leases end in 2100). It must never change.
// If this test fails, an upgrade would cost users their live quotas.
func TestValuesOfTheFirstFormatAreReadAndWritten(t *testing.T) {
	var stored struct {
		Strings map[string]string
		Sets    map[string]map[string]float64
	}
	text, err := os.ReadFile("testdata/v1.json")
	assert.NoError(t, err)
	assert.NoError(t, json.Unmarshal(text, &stored))

	ctx, server := t.Context(), redistest.Start(t)
	client, now := server.Client(), time.Date(2027, 1, 15, 12, 0, 20, 0, time.UTC)
	clock := func() time.Time { return now }
	plain, keyed := openAt(t, server.URL(), clock), openAt(t, server.URL(), clock, WithKeySecret("secret"), WithPrefix("shop"))
	entries := func(cost int64) (all []store.Entry) {
		for kind := algorithm.TokenBucket; kind <= algorithm.Concurrent; kind++ {
			spec := algorithm.Spec{Kind: kind, N: 70, Period: time.Minute}
			if kind == algorithm.Concurrent {
				spec.Period = 0
			}
			limit, err := store.NewLimit("api", spec)
			assert.NoError(t, err)
			all = append(all, store.Entry{Limit: limit, Key: "alice", Cost: cost, Need: cost})
		}
		return all
	}

	assert.NoError(t, keyed.Apply(ctx, store.Take, 0, entries(1)[:1]))
	for _, cost := range []int64{30, 20} {
		assert.NoError(t, plain.Apply(ctx, store.Take, store.NoDeadline, entries(cost)))
		now = now.Add(10*time.Second + time.Microsecond)
	}
	for key, want := range stored.Strings {
		if got := hex.EncodeToString([]byte(client.Get(ctx, key).Val())); got != want {
			t.Errorf("%s is written as\n%s, want\n%s", key, got, want)
		}
	}

	assert.NoError(t, client.FlushAll(ctx).Err())
	decode := func(text string) []byte {
		bytes, err := hex.DecodeString(text)
		assert.NoError(t, err)
		return bytes
	}
	for key, value := range stored.Strings {
		assert.NoError(t, client.Set(ctx, key, decode(value), 0).Err())
	}
	for key, members := range stored.Sets {
		for member, score := range members {
			assert.NoError(t, client.ZAdd(ctx, key, redis.Z{Member: decode(member), Score: score}).Err())
		}
	}
	// Of the 50 charged, 20 s have paid off 23 in the buckets and none in the windows.
	read := entries(0)
	assert.NoError(t, plain.Apply(ctx, store.Peek, store.NoDeadline, read))
	for i, want := range []int64{43, 43, 20, 20, 20, 44, 20} {
		if read[i].Remaining != want {
			t.Errorf("%v has %d left, want %d", read[i].Limit.Kind, read[i].Remaining, want)
		}
	}
	// These keys have no expiry, and time frees their client all the same.
	now = now.Add(2 * time.Minute)
	rates := entries(70)[:6]
	if assert.NoError(t, plain.Apply(ctx, store.Take, 0, rates)); !rates[0].Charged {
		t.Errorf("still refused two minutes later: %+v", rates)
	}
}

func TestEveryKeyExpiresAndNotBeforeItIsFresh(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	s := open(t, server.URL())
	for _, limit := range append(everyAlgorithm(), sluice.PerHour(shared)) {
		assert.NoError(t, server.Client().FlushAll(ctx).Err())
		lim := limiter(t, s, "api", limit)
		for range 20 {
			r, err := sluice.Reserve(ctx, lim.Charge("alice", 1))
			assert.NoError(t, err)
			fresh := r.Reset
			if limit == sluice.Concurrent(shared) {
				fresh = time.Now().Add(time.Hour) // the lease
			}
			keys := server.Client().Keys(ctx, "*").Val()
			if len(keys) != 1 {
				t.Fatalf("%v has the keys %q", limit, keys)
			}
			before := time.Now()
			ttl := server.Client().PTTL(ctx, keys[0]).Val()
			early := time.Now().Add(ttl + time.Millisecond).Before(fresh)
			if ttl < 0 || early && limit != sluice.Concurrent(shared) || before.Add(ttl).After(fresh.Add(31*time.Second)) {
				t.Fatalf("%v is fresh at %v, and its key has %v to live", limit, fresh, ttl)
			}
		}
	}
}

func TestAPlanKeepsTheRecordsOfAnother(t *testing.T) {
	s := open(t, redistest.Start(t).URL())
	free := limiter(t, s, "api", sluice.Per(100, year), sluice.Per(5, year/2))
	pro := limiter(t, s, "api", sluice.Per(1000, year/3), sluice.Per(200, year))
	for _, lim := range []*sluice.Limiter{free, pro, pro, free, pro} {
		allow(t, lim, "alice")
	}
	if inFree, inPro := remaining(t, free, "alice"), remaining(t, pro, "alice"); inFree != 3 || inPro != 195 {
		t.Errorf("the plans have %d and %d left, want 3 and 195", inFree, inPro)
	}
}

func TestAnUnreadableKeyAffectsOnlyItsOwnClient(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	for _, limit := range []sluice.Limit{sluice.Per(100, year), sluice.Per(100, year).Using(sluice.SlidingLog), sluice.Concurrent(100)} {
		for _, damage := range [][]any{{"set", "short"}, {"set", strings.Repeat("text", 32)}, {"lpush", "another type"}} {
			assert.NoError(t, server.Client().FlushAll(ctx).Err())
			w := &witness{}
			lim := limiter(t, open(t, server.URL(), w.option()), "api", limit, sluice.OnFailure(sluice.FailClosed))
			reserve := func(key string) sluice.Outcome {
				r, err := sluice.Reserve(ctx, lim.Charge(key, 1))
				if err != nil {
					t.Error(err)
					return sluice.Unavailable
				}
				return r.Outcome
			}
			reserve("mallory")
			key := server.Client().RandomKey(ctx).Val()
			assert.NoError(t, server.Client().Del(ctx, key).Err())
			assert.NoError(t, server.Client().Do(ctx, damage[0], key, damage[1]).Err())

			var callers sync.WaitGroup
			for range 20 {
				for client, want := range map[string]sluice.Outcome{"alice": sluice.Allowed, "mallory": sluice.Unavailable} {
					callers.Go(func() {
						if got := reserve(client); got != want {
							t.Errorf("%v after %v: %s got %v", limit, damage[0], client, got)
						}
					})
				}
			}
			callers.Wait()
			if left := remaining(t, lim, "alice"); left != 80 || w.logged(key) == 0 || w.errors.Load() != 20 || w.openings.Load() != 0 {
				t.Errorf("%v after %v: %d left, %d errors, log %s", limit, damage[0], left, w.errors.Load(), &w.log)
			}
			if assert.NoError(t, lim.Reset(ctx, "mallory")); reserve("mallory") != sluice.Allowed {
				t.Errorf("%v after %v: a reset did not mend the key", limit, damage[0])
			}
		}
	}
}

// testdata/04d0f5b.lua is the first release's script, and 04d0f5b-take.json what it
// sent to charge 10 to a limit of every algorithm. During a rolling deploy that
// script and today's take turns on the same keys.
func TestTheFirstReleaseAndThisOneShareOneCount(t *testing.T) {
	var call struct{ Keys, Args []string }
	assert.NoError(t, json.Unmarshal(assert.Must(os.ReadFile("testdata/04d0f5b-take.json")), &call))
	script := string(assert.Must(os.ReadFile("testdata/04d0f5b.lua")))
	var args []any
	for _, arg := range call.Args {
		args = append(args, assert.Must(hex.DecodeString(arg)))
	}
	ctx, server := t.Context(), redistest.Start(t)
	s := openAt(t, server.URL(), func() time.Time { return time.Date(2027, 1, 15, 12, 0, 0, 0, time.UTC) })

	takeOld := func() { assert.NoError(t, server.Client().Eval(ctx, script, call.Keys, args...).Err()) }
	applyNew := func(op store.Op, wantCharged bool, wantLeft int64) {
		t.Helper()
		var entries []store.Entry
		for kind := algorithm.TokenBucket; kind <= algorithm.Concurrent; kind++ {
			entries = append(entries, store.Entry{Limit: yearly(t, kind, 50), Key: "alice", Cost: 10, Need: 10})
		}
		assert.NoError(t, s.Apply(ctx, op, store.NoDeadline, entries))
		for _, e := range entries {
			assert.Equal(t, e.Limit.Kind.String()+" charged", e.Charged, wantCharged)
			assert.Equal(t, e.Limit.Kind.String()+" left", e.Remaining, wantLeft)
		}
	}
	takeOld()
	applyNew(store.Take, true, 30)
	takeOld()
	applyNew(store.Take, true, 10)
	takeOld()
	applyNew(store.Take, false, 0)

	dump := func() string { return server.Client().Get(ctx, call.Keys[0]).Val() }
	spent := dump()
	takeOld()
	assert.Equal(t, "the value after the first release's call past the limit", dump(), spent)
}

func TestAVerdictThatGoDoesNotReachIsACountedError(t *testing.T) {
	relay, w := redistest.StartRelay(t, redistest.Start(t).Addr), &witness{}
	s := open(t, relay.URL(), w.option())
	// This script refuses what fits.
	relay.Rewrite("if not fits", "if     fits")
	err := s.remote.Apply(t.Context(), store.Take, 0, []store.Entry{one(yearly(t, algorithm.TokenBucket, 5), "alice")})
	if err == nil || store.FateOf(err) != store.Doubtful {
		t.Errorf("got %v, want a doubtful error", err)
	}
	assert.Equal(t, "errors counted", w.errors.Load(), 1)
	assert.Equal(t, "lines logged", w.logged("disagree"), 1)
}

func TestRedisTakesAsManyLimitsAsACallMayHave(t *testing.T) {
	w := &witness{}
	s := open(t, redistest.Start(t).URL(), w.option())
	for _, kind := range []algorithm.Kind{algorithm.TokenBucket, algorithm.SlidingLog} {
		limit := yearly(t, kind, 5)
		var entries []store.Entry
		for i := range store.MaxEntries + 1 {
			entries = append(entries, one(limit, fmt.Sprint(i)))
		}
		if err := s.remote.Apply(t.Context(), store.Take, 0, entries); !errors.Is(err, store.ErrTooManyLimits) {
			t.Errorf("one limit too many: %v", err)
		}
		assert.NoError(t, s.remote.Apply(t.Context(), store.Take, 0, entries[:store.MaxEntries]))
		for _, e := range entries[:store.MaxEntries] {
			assert.Equal(t, "left", e.Remaining, 4)
		}
	}
	assert.Equal(t, "errors of the store", w.errors.Load(), 0)
}

package redisstore

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/internal/store/storetest"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

const day = 24 * time.Hour

func drawLimit(t *rapid.T, scope, name string, kind algorithm.Kind) *store.Limit {
	counts := rapid.SampledFrom([]int64{1, 2, 3, 7, 10, 100, 65535, 999_983, 1e9, 999_999_999_989, 1e12})
	spec := algorithm.Spec{Kind: kind, Name: name, N: counts.Draw(t, "n")}
	if kind != algorithm.Concurrent {
		spec.Period = rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 13 * time.Second, time.Minute, day, 366 * day}).Draw(t, "period")
	}
	plain := spec
	if rapid.Bool().Draw(t, "special") {
		switch kind {
		case algorithm.TokenBucket, algorithm.GCRA:
			spec.Burst = counts.Draw(t, "burst")
		case algorithm.LeakyBucket:
			spec.Queue = new(counts.Draw(t, "queue") - 1)
		case algorithm.FixedWindow:
			spec.Location, _ = time.LoadLocation(rapid.SampledFrom([]string{"America/Santiago", "Asia/Kathmandu"}).Draw(t, "zone"))
			if spec.Period = day; rapid.Bool().Draw(t, "month") {
				spec.Period, spec.Calendar = 0, algorithm.Month
			}
		}
	}
	limit, err := store.NewLimit(scope, spec)
	if err != nil { // too fast or too slow for this algorithm
		plain.N = 7
		limit, err = store.NewLimit(scope, plain)
	}
	if err != nil {
		t.Fatal(err)
	}
	return limit
}

// twins is a Redis store and a memory store on one clock.
type twins struct {
	redis, memory store.Store
	now           *atomic.Int64
	limits        []*store.Limit
	keys          []string
	charges       [][2]store.Entry // as each store answered, to be refunded
}

func (w *twins) apply(t *rapid.T, op store.Op, inRedis, inMemory []store.Entry) {
	maxWait := rapid.SampledFrom([]int64{0, 1500, store.NoDeadline}).Draw(t, "maxWait")
	for s, entries := range map[store.Store][]store.Entry{w.redis: inRedis, w.memory: inMemory} {
		if err := s.Apply(t.Context(), op, maxWait, entries); err != nil {
			t.Fatal(err)
		}
	}
	for i, got := range inRedis {
		want := inMemory[i]
		t.Logf("at %d, op %d: %s %v %d/%d, %s, cost %d, group %d: %v", w.now.Load(), op, got.Limit.Name, got.Limit.Kind, got.Limit.N, got.Limit.Period, got.Key, got.Cost, got.Group, got.Result)
		if got.Result != want.Result {
			t.Fatalf("entry %d: Redis gave %+v, memory %+v", i, got.Result, want.Result)
		}
		if got.Cost > 0 && got.Charged {
			w.charges = append(w.charges, [2]store.Entry{got, want})
		}
	}
}

func (w *twins) call(t *rapid.T) {
	op := rapid.SampledFrom([]store.Op{store.Take, store.Take, store.Take, store.Take, store.Take, store.Peek, store.Adjust, store.Adjust, store.Reset}).Draw(t, "op")
	var entries []store.Entry
	for i, limit := range w.limits {
		if i > 0 && rapid.IntRange(0, 3).Draw(t, "skip") == 3 {
			continue
		}
		e := store.Entry{Limit: limit, Key: rapid.SampledFrom(w.keys).Draw(t, "key"), Group: rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "group")}
		most := limit.MaxNeed()
		if op == store.Adjust && limit.Kind != algorithm.Concurrent {
			most *= 12
		}
		e.Cost = rapid.OneOf(rapid.Just[int64](1), rapid.Just(limit.N/3), rapid.Int64Range(0, most)).Draw(t, "cost")
		e.Cost = min(e.Cost, most)
		if op != store.Adjust {
			e.Need = e.Cost
		}
		entries = append(entries, e)
	}
	w.apply(t, op, entries, slices.Clone(entries))
}

func (w *twins) refund(t *rapid.T) {
	if len(w.charges) == 0 {
		t.Skip()
	}
	i := len(w.charges) - 1 - rapid.IntRange(0, len(w.charges)-1).Draw(t, "charge")
	pair := w.charges[i]
	w.charges = slices.Delete(w.charges, i, i+1)
	amount := rapid.OneOf(rapid.Just(pair[0].Cost), rapid.Int64Range(1, pair[0].Cost)).Draw(t, "amount")
	for i := range pair {
		pair[i].Cost, pair[i].Need = -amount, 0
	}
	w.apply(t, store.Adjust, pair[:1], pair[1:])
}

func (w *twins) wait(t *rapid.T) {
	limit := rapid.SampledFrom(w.limits).Draw(t, "limit")
	step := rapid.SampledFrom([]int64{1, limit.Period / limit.N, limit.Period / 7, limit.Period / 2, limit.Period}).Draw(t, "step")
	w.now.Add(max(step+rapid.Int64Range(-1, 1).Draw(t, "nudge"), 0))
}

// setBack drops the states that are fresh, before the step and after it. Each
// store does that in its own time, and one that lingers would come back to life.
func (w *twins) setBack(t *rapid.T) {
	if slices.ContainsFunc(w.limits, func(l *store.Limit) bool { return l.Kind == algorithm.Concurrent }) {
		t.Skip() // leases keep no time of their own, so their hints may differ
	}
	for _, step := range []int64{rapid.SampledFrom([]int64{3e6, 3600e6}).Draw(t, "step"), 0} {
		for _, limit := range w.limits {
			for _, key := range slices.Compact(slices.Clone(w.keys)) {
				entry := []store.Entry{{Limit: limit, Key: key}}
				if w.apply(t, store.Peek, slices.Clone(entry), entry); entry[0].Reset <= w.now.Load() {
					w.apply(t, store.Reset, slices.Clone(entry), entry)
				}
			}
		}
		w.now.Add(-step)
	}
}

func (w *twins) changeLimit(t *rapid.T) {
	i := rapid.IntRange(0, len(w.limits)-1).Draw(t, "limit")
	old := w.limits[i]
	spec := algorithm.Spec{Kind: old.Kind, Name: old.Name, N: max(old.N/2, 1) + rapid.Int64Range(0, old.N).Draw(t, "n"), Location: old.Location}
	if spec.Period = time.Duration(old.Period) * time.Microsecond; old.Calendar == algorithm.Month {
		spec.Period, spec.Calendar = 0, algorithm.Month
	}
	if limit, err := store.NewLimit(old.Scope, spec); err == nil {
		w.limits[i] = limit
	}
}

func TestTheStoreSuite(t *testing.T) {
	run := func(t *testing.T, url string) {
		storetest.Run(t, func(t *testing.T, clock func() time.Time) store.Store { return openAt(t, url, clock) })
	}
	t.Parallel()
	t.Run("single", func(t *testing.T) { run(t, redistest.Start(t).URL()) })
	t.Run("cluster", func(t *testing.T) { run(t, redistest.StartCluster(t).URL()) })
	t.Run("cross_slot", func(t *testing.T) { run(t, redistest.StartCluster(t).URL()+"?cross_slot=true") })
}

func TestRedisAndMemoryGiveTheSameAnswers(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var now atomic.Int64
	clock := func() time.Time { return time.UnixMicro(now.Load()) }
	inRedis := openAt(t, server.URL(), clock)
	for kind := algorithm.TokenBucket; kind <= algorithm.Concurrent; kind++ {
		t.Run(kind.String(), rapid.MakeCheck(func(t *rapid.T) {
			assert.NoError(t, server.Client().FlushAll(t.Context()).Err())
			now.Store(time.Date(2027, 3, 30, 23, 59, 58, 0, time.UTC).UnixMicro())
			w := &twins{redis: inRedis, memory: memory.New(memory.Options{Clock: clock}), now: &now, keys: []string{"alice", "alice", "alice", "bob"}}
			w.limits = append(w.limits, drawLimit(t, "api", "first", kind))
			for i := range rapid.IntRange(0, 2).Draw(t, "more") {
				other := algorithm.Kind(rapid.IntRange(1, int(algorithm.Concurrent)).Draw(t, "kind"))
				w.limits = append(w.limits, drawLimit(t, rapid.SampledFrom([]string{"api", "other"}).Draw(t, "scope"), fmt.Sprint(i), other))
			}
			t.Repeat(map[string]func(*rapid.T){"call": w.call, "call again": w.call, "refund": w.refund, "wait": w.wait, "set the clock back": w.setBack, "change a limit": w.changeLimit})
		}))
	}
}

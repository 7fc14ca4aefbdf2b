package redisstore

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/internal/store/redisscript"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

// runBatch decides the calls in one run of the script, at the given time.
func runBatch(t assert.T, server *redistest.Server, now int64, calls []batchedCall) {
	t.Helper()
	var run run
	for _, c := range calls {
		req := newRequest(&settings{prefix: "sluice", lease: time.Hour})
		req.Encode(c.op, c.maxWait, now, c.entries)
		run.add(req)
	}
	run.input = run.batch.Input(&redisscript.Scripts{}, now)
	run.withSource = true
	reply, err := server.Client().Do(context.Background(), argumentsOf(&run)...).Slice()
	assert.NoError(t, err)
	_, err = run.batch.Deliver(reply)
	assert.NoError(t, err)
	for i, c := range calls {
		assert.NoError(t, run.requests[i].Decode(c.entries))
	}
}

type batchedCall struct {
	op      store.Op
	maxWait int64
	entries []store.Entry
}

// drawCall draws from few keys and small costs, so that calls meet and limits run out.
func drawCall(t *rapid.T, limits []*store.Limit) batchedCall {
	c := batchedCall{
		op:      rapid.SampledFrom([]store.Op{store.Take, store.Take, store.Take, store.Take, store.Peek, store.Adjust, store.Reset}).Draw(t, "op"),
		maxWait: rapid.SampledFrom([]int64{store.NoDeadline, 0, 1500}).Draw(t, "maxWait"),
	}
	for i, limit := range limits {
		if i > 0 && rapid.IntRange(0, 3).Draw(t, "skip") == 3 {
			continue
		}
		e := store.Entry{Limit: limit, Key: rapid.SampledFrom([]string{"alice", "bob"}).Draw(t, "key"), Group: rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "group")}
		e.Cost = min(rapid.SampledFrom([]int64{1, 0, 2, limit.N / 20, limit.N / 3}).Draw(t, "cost"), limit.MaxNeed())
		if c.op != store.Adjust {
			e.Need = min(e.Cost+rapid.Int64Range(0, 1).Draw(t, "extra need"), limit.MaxNeed())
		}
		c.entries = append(c.entries, e)
	}
	return c
}

func drawBatch(t *rapid.T, limits []*store.Limit) (calls []batchedCall) {
	var distinct []batchedCall
	for range rapid.IntRange(1, 4).Draw(t, "distinct calls") {
		distinct = append(distinct, drawCall(t, limits))
	}
	for range rapid.IntRange(1, 8).Draw(t, "stretches") {
		c := rapid.SampledFrom(distinct).Draw(t, "call")
		for range rapid.IntRange(1, 16).Draw(t, "repeats") {
			calls = append(calls, batchedCall{c.op, c.maxWait, slices.Clone(c.entries)})
		}
	}
	return calls
}

func TestEachCallOfABatchGetsWhatItWouldHaveGotAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for kind := algorithm.TokenBucket; kind <= algorithm.Concurrent; kind++ {
		t.Run(kind.String(), rapid.MakeCheck(func(t *rapid.T) {
			assert.NoError(t, server.Client().FlushAll(t.Context()).Err())
			now := time.Date(2027, 3, 30, 23, 59, 58, 0, time.UTC).UnixMicro()
			alone := memory.New(memory.Options{Clock: func() time.Time { return time.UnixMicro(now) }})
			limits := []*store.Limit{drawLimit(t, "api", "first", kind)}
			for i := range rapid.IntRange(0, 2).Draw(t, "more") {
				other := algorithm.Kind(rapid.IntRange(1, int(algorithm.Concurrent)).Draw(t, "kind"))
				limits = append(limits, drawLimit(t, rapid.SampledFrom([]string{"api", "global"}).Draw(t, "scope"), fmt.Sprint(i), other))
			}
			for range 4 {
				calls := drawBatch(t, limits)
				runBatch(t, server, now, calls)
				for i, c := range calls {
					want := slices.Clone(c.entries)
					assert.NoError(t, alone.Apply(t.Context(), c.op, c.maxWait, want))
					for j, got := range c.entries {
						sameTicket := got.At == want[j].At || got.Limit.Kind == algorithm.Concurrent
						if got.Result != want[j].Result || !sameTicket {
							t.Fatalf("call %d, entry %d, %v: the batch gave %+v, and alone it gets %+v", i, j, got.Limit.Kind, got, want[j])
						}
					}
				}
				now += limits[0].Period / rapid.SampledFrom([]int64{1000, 7, 2}).Draw(t, "part of a period")
			}
		}))
	}
}

func TestCallsOnOneKeyShareOneReadAndOneWrite(t *testing.T) {
	t.Parallel()
	const calls = 100
	own, global := yearly(t, algorithm.TokenBucket, 5), yearly(t, algorithm.GCRA, 60)
	log := yearly(t, algorithm.SlidingLog, 1000)
	for name, c := range map[string]struct {
		entries          func(i int) []store.Entry
		admitted, writes int
	}{
		"one key":             {func(int) []store.Entry { return []store.Entry{one(global, "")} }, 60, 1},
		"one log":             {func(int) []store.Entry { return []store.Entry{one(log, "")} }, calls, 1},
		"clients, and global": {func(i int) []store.Entry { return []store.Entry{one(own, fmt.Sprint(i)), one(global, "")} }, 60, 60 + 1},
	} {
		server := redistest.Start(t)
		var batch []batchedCall
		for i := range calls {
			batch = append(batch, batchedCall{op: store.Take, entries: c.entries(i)})
		}
		runBatch(t, server, time.Now().UnixMicro(), batch)
		for i, call := range batch {
			assert.Equal(t, fmt.Sprint(name, ": call ", i, " is admitted"), call.entries[0].Charged, i < c.admitted)
		}
		assert.Equal(t, name+": reads", server.Calls("mget")+server.Calls("getrange"), 1)
		assert.Equal(t, name+": writes", server.Calls("set")+server.Calls("setrange"), c.writes)
	}
}

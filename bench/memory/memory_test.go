// Package memory_test compares the in-memory limiter with its Go peers.
package memory_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// Every limiter gets 60 an hour with a burst that no run exhausts. So each call
// is admitted, and each key's state stays in use for the whole run.
const (
	perHour = 60
	burst   = 2_000_000
)

// The hot key spends more than that burst, so it gets a faster limit.
const (
	hotPerHour = 3_600_000
	hotBurst   = 2_000_000_000
)

type allowFunc func(key string) bool

type contender struct {
	name string
	open func(b *testing.B, perHour, burst int) allowFunc
}

func contenders() []contender {
	ctx := context.Background()
	own := func(a sluice.Algorithm) func(*testing.B, int, int) allowFunc {
		return func(b *testing.B, perHour, burst int) allowFunc {
			lim, err := sluice.New("bench", sluice.PerHour(int64(perHour)).Burst(int64(burst)).Using(a))
			assert.NoError(b, err)
			return func(key string) bool { d, _ := lim.Allow(ctx, key); return d.Allowed }
		}
	}
	return []contender{
		{"sluice-token-bucket", own(sluice.TokenBucket)},
		{"sluice-gcra", own(sluice.GCRA)},
		{"sluice-file", func(b *testing.B, perHour, burst int) allowFunc {
			store := openFileStore(b, b.TempDir())
			lim, err := sluice.New("bench", sluice.PerHour(int64(perHour)).Burst(int64(burst)), sluice.WithStore(store))
			assert.NoError(b, err)
			return func(key string) bool { d, _ := lim.Allow(ctx, key); return d.Allowed }
		}},
		{"x-time-rate", func(_ *testing.B, perHour, burst int) allowFunc {
			var limiters sync.Map
			return func(key string) bool {
				lim, ok := limiters.Load(key)
				if !ok {
					lim, _ = limiters.LoadOrStore(key, rate.NewLimiter(rate.Limit(perHour)/3600, burst))
				}
				return lim.(*rate.Limiter).Allow()
			}
		}},
		{"sethvargo", func(b *testing.B, _, burst int) allowFunc {
			store, err := memorystore.New(&memorystore.Config{Tokens: uint64(burst), Interval: time.Hour})
			assert.NoError(b, err)
			b.Cleanup(func() { assert.NoError(b, store.Close(ctx)) })
			return func(key string) bool { _, _, _, ok, _ := store.Take(ctx, key); return ok }
		}},
		{"throttled", func(b *testing.B, perHour, burst int) allowFunc {
			store, err := memstore.NewCtx(0)
			assert.NoError(b, err)
			lim, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerHour(perHour), MaxBurst: burst})
			assert.NoError(b, err)
			return func(key string) bool { limited, _, _ := lim.RateLimitCtx(ctx, key, 1); return !limited }
		}},
	}
}

// makeKeys returns n addresses in a seeded random order, laid out in that order,
// so that fetching the next key costs little, as it does in a server.
func makeKeys(n int) []string {
	keys := make([]string, n)
	for i, k := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		keys[i] = fmt.Sprintf("10.%d.%d.%d", k>>16, k>>8&255, k&255)
	}
	return keys
}

// fill brings in every key, in an order unrelated to the one that is timed.
func fill(allow allowFunc, keys []string) {
	for _, i := range rand.New(rand.NewPCG(3, 4)).Perm(len(keys)) {
		allow(string([]byte(keys[i]))) // a copy, as each request brings its own
	}
}

func BenchmarkAllow(b *testing.B) {
	for _, n := range []int{1, 10_000, 1_000_000} {
		keys := makeKeys(n)
		for _, c := range contenders() {
			b.Run(fmt.Sprintf("keys=%d/%s", n, c.name), func(b *testing.B) {
				allow := c.open(b, perHour, burst)
				if n == 1 {
					allow = c.open(b, hotPerHour, hotBurst)
				}
				fill(allow, keys)
				runtime.GC()
				b.ReportAllocs()
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for i := rand.IntN(n); pb.Next(); i++ {
						if i == n {
							i = 0
						}
						if !allow(keys[i]) {
							b.Error("a call was refused")
							return
						}
					}
				})
			})
		}
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkBytesPerKey(b *testing.B) {
	keys := makeKeys(1_000_000)
	for _, c := range contenders() {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				before := liveHeap()
				allow := c.open(b, perHour, burst)
				fill(allow, keys)
				b.ReportMetric((liveHeap()-before)/float64(len(keys)), "B/key")
				runtime.KeepAlive(allow)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkStacked is a call that the shortcut for a lone limit cannot take.
func BenchmarkStacked(b *testing.B) {
	keys := makeKeys(10_000)
	lim, err := sluice.New("bench", sluice.PerHour(perHour).Burst(burst), sluice.PerDay(burst))
	assert.NoError(b, err)
	i := 0
	for b.Loop() {
		d, _ := lim.Allow(context.Background(), keys[i%len(keys)])
		if !d.Allowed {
			b.Fatal("a call was refused")
		}
		i++
	}
}

// BenchmarkNewKeys brings a million keys into an empty store.
func BenchmarkNewKeys(b *testing.B) {
	keys := makeKeys(1_000_000)
	for b.Loop() {
		lim, err := sluice.New("bench", sluice.PerHour(perHour))
		assert.NoError(b, err)
		for _, key := range keys {
			d, _ := lim.Allow(context.Background(), key)
			if !d.Allowed {
				b.Fatal("a call was refused")
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(keys)), "ns/key")
}

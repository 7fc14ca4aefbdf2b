// Package redis_test measures redisstore beside other Go limiters, on one Redis
// that it starts on loopback. Every request is admitted, which is the dearer case.
package redis_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"
	ulule "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/redisstore"
)

const keyCount = 10_000

type rate struct {
	n      int
	period time.Duration
}

// A contender returns a function that decides one request under all the rates.
type contender func(b *testing.B, server *redistest.Server, rates []rate) decider

type decider func(ctx context.Context, key string) error

var errRefused = errors.New("a request was refused, or decided without Redis")

func admitted(d sluice.Decision, err error) error {
	if err == nil && (!d.Allowed || d.Degraded) {
		return errRefused
	}
	return err
}

func openStore(b *testing.B, url string) *redisstore.Store {
	store, err := redisstore.Open(b.Context(), url, redisstore.WithTimeout(5*time.Second))
	assert.NoError(b, err)
	b.Cleanup(func() { _ = store.Close() })
	return store
}

func withSluice(algorithm ...sluice.Algorithm) contender {
	return func(b *testing.B, server *redistest.Server, rates []rate) decider {
		options := []sluice.Option{sluice.WithStore(openStore(b, server.URL()))}
		for _, r := range rates {
			limit := sluice.Per(int64(r.n), r.period)
			for _, a := range algorithm {
				limit = limit.Using(a)
			}
			options = append(options, limit)
		}
		lim, err := sluice.New("api", options...)
		assert.NoError(b, err)
		return func(ctx context.Context, key string) error {
			return admitted(lim.Allow(ctx, key))
		}
	}
}

func connect(b *testing.B, server *redistest.Server) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	b.Cleanup(func() { _ = client.Close() })
	return client
}

func withRedisRate(b *testing.B, server *redistest.Server, rates []rate) decider {
	lim := redis_rate.NewLimiter(connect(b, server))
	return func(ctx context.Context, key string) error {
		for i, r := range rates {
			result, err := lim.Allow(ctx, key+strconv.Itoa(i), redis_rate.Limit{Rate: r.n, Burst: r.n, Period: r.period})
			if err != nil {
				return err
			}
			if result.Allowed == 0 {
				return errRefused
			}
		}
		return nil
	}
}

func withUlule(b *testing.B, server *redistest.Server, rates []rate) decider {
	client := connect(b, server)
	var limiters []*limiter.Limiter
	for i, r := range rates {
		store, err := ulule.NewStoreWithOptions(client, limiter.StoreOptions{Prefix: "limiter" + strconv.Itoa(i)})
		assert.NoError(b, err)
		limiters = append(limiters, limiter.New(store, limiter.Rate{Limit: int64(r.n), Period: r.period}))
	}
	return func(ctx context.Context, key string) error {
		for _, lim := range limiters {
			result, err := lim.Get(ctx, key)
			if err != nil {
				return err
			}
			if result.Reached {
				return errRefused
			}
		}
		return nil
	}
}

func one() []rate { return []rate{{10_000, 12 * time.Hour}} }

func three() []rate {
	return []rate{{1000, time.Second}, {10_000, time.Minute}, {100_000, 24 * time.Hour}}
}

// vast admits a whole run on one key.
func vast() []rate { return []rate{{1_000_000_000, 12 * time.Hour}} }

// A load is so many callers, who go through so many keys in turn.
type load struct{ callers, keys int }

func BenchmarkHotKey(b *testing.B)      { compare(b, load{256, 1}, vast()) }
func BenchmarkOneLimit(b *testing.B)    { compare(b, load{256, keyCount}, one()) }
func BenchmarkThreeLimits(b *testing.B) { compare(b, load{256, keyCount}, three()) }
func BenchmarkOneCaller(b *testing.B)   { compare(b, load{1, keyCount}, one()) }

func compare(b *testing.B, l load, rates []rate) {
	server := redistest.Start(b)
	b.Run("sluice", func(b *testing.B) { measure(b, l, withSluice()(b, server, rates), server) })
	b.Run("redis_rate", func(b *testing.B) { measure(b, l, withRedisRate(b, server, rates), server) })
	b.Run("ulule", func(b *testing.B) { measure(b, l, withUlule(b, server, rates), server) })
}

// BenchmarkAlgorithms is Sluice alone, with 256 callers and one limit.
func BenchmarkAlgorithms(b *testing.B) {
	server := redistest.Start(b)
	for _, a := range []sluice.Algorithm{sluice.TokenBucket, sluice.GCRA, sluice.FixedWindow, sluice.SlidingCounter, sluice.SlidingLog} {
		b.Run(fmt.Sprint(a), func(b *testing.B) { measure(b, load{256, keyCount}, withSluice(a)(b, server, one()), server) })
	}
}

// BenchmarkCluster sets a Cluster of three nodes beside one node. The figure to
// compare is Redis's CPU time, summed over the nodes, since they all share the
// machine's cores with the callers.
func BenchmarkCluster(b *testing.B) {
	single, cluster := redistest.Start(b), redistest.StartCluster(b)
	for _, c := range []struct {
		name, url string
		servers   []*redistest.Server
	}{
		{"one-node", single.URL(), []*redistest.Server{single}},
		{"cross-slot", cluster.URL() + "?cross_slot=true", cluster.Nodes},
		{"declared-keys", cluster.URL(), cluster.Nodes},
	} {
		store := sluice.WithStore(openStore(b, c.url))
		client := assert.Must(sluice.New("api", store, sluice.Per(int64(one()[0].n), one()[0].period)))
		global := assert.Must(sluice.New("global", store, sluice.Per(int64(vast()[0].n), vast()[0].period)))
		b.Run(c.name, func(b *testing.B) {
			measure(b, load{256, keyCount}, func(ctx context.Context, key string) error {
				return admitted(client.Allow(ctx, key))
			}, c.servers...)
		})
		b.Run(c.name+"-with-global", func(b *testing.B) {
			measure(b, load{256, keyCount}, func(ctx context.Context, key string) error {
				return admitted(sluice.AllowAll(ctx, client.Charge(key, 1), global.Charge("", 1)))
			}, c.servers...)
		})
	}
}

func measure(b *testing.B, l load, decide decider, servers ...*redistest.Server) {
	for _, server := range servers {
		assert.NoError(b, server.Client().FlushAll(b.Context()).Err())
	}
	keys := make([]string, l.keys)
	for i := range keys {
		keys[i] = fmt.Sprintf("10.0.%d.%d:", i/256, i%256)
	}
	drive(b, 256, keys, make([]time.Duration, keyCount), decide) // every key exists before the clock starts
	took := make([]time.Duration, b.N)
	cpu := cpuSeconds(b, servers)
	b.ResetTimer()
	drive(b, l.callers, keys, took, decide)
	b.StopTimer()
	cpu = cpuSeconds(b, servers) - cpu
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "decisions/s")
	b.ReportMetric(took[b.N/2].Seconds()*1e6, "p50-µs")
	b.ReportMetric(took[b.N*99/100].Seconds()*1e6, "p99-µs")
	b.ReportMetric(cpu*1e6/float64(b.N), "redis-cpu-µs")
}

// drive makes one decision for each element of took, and times it.
func drive(b *testing.B, callers int, keys []string, took []time.Duration, decide decider) {
	var next atomic.Int64
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for i := int(next.Add(1) - 1); i < len(took); i = int(next.Add(1) - 1) {
				began := time.Now()
				if err := decide(context.Background(), keys[i%len(keys)]); err != nil {
					b.Error(err)
					return
				}
				took[i] = time.Since(began)
			}
		})
	}
	group.Wait()
}

func cpuSeconds(b *testing.B, servers []*redistest.Server) (total float64) {
	for _, server := range servers {
		total += info(b, server, "CPU", "used_cpu_sys") + info(b, server, "CPU", "used_cpu_user")
	}
	return total
}

func info(b *testing.B, server *redistest.Server, section, field string) float64 {
	value, err := strconv.ParseFloat(server.Client().InfoMap(b.Context(), section).Item(section, field), 64)
	assert.NoError(b, err)
	return value
}

// BenchmarkBytesPerClient is Redis's memory for each of 100,000 clients. Run it
// with -benchtime 1x.
func BenchmarkBytesPerClient(b *testing.B) {
	const clients = 100_000
	for _, limits := range []int{1, 3} {
		var rates []rate
		for i := range limits {
			rates = append(rates, rate{10, time.Duration(i+1) * time.Hour})
		}
		b.Run(fmt.Sprint(limits, "-limits"), func(b *testing.B) {
			server := redistest.Start(b)
			keys := make([]string, clients)
			for i := range keys {
				keys[i] = strconv.Itoa(i)
			}
			before := info(b, server, "Memory", "used_memory")
			drive(b, 256, keys, make([]time.Duration, clients), withSluice()(b, server, rates))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric((info(b, server, "Memory", "used_memory")-before)/clients, "bytes/client")
		})
	}
}

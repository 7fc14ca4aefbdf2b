package redis_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

// BenchmarkRemembering measures what it costs to keep Redis's answers for an
// outage. A limit of 60 s is remembered and one of 59 s is not. They take turns,
// with 256 callers, and the result is the median ratio of their times. Run it
// with -benchtime 100x.
func BenchmarkRemembering(b *testing.B) {
	store := openStore(b, redistest.Start(b).URL())
	keys := make([]string, keyCount)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	// timer returns a function that times one call for each key.
	timer := func(period time.Duration) func() float64 {
		lim, err := sluice.New(strconv.Itoa(int(period.Seconds())), sluice.Per(1, period).Burst(1_000_000), sluice.WithStore(store))
		assert.NoError(b, err)
		took := make([]time.Duration, keyCount)
		return func() float64 {
			began := time.Now()
			drive(b, 256, keys, took, func(ctx context.Context, key string) error {
				return admitted(lim.Allow(ctx, key))
			})
			return time.Since(began).Seconds()
		}
	}
	forgotten := timer(59 * time.Second)
	remembered := timer(60 * time.Second)
	forgotten() // every key exists before the clock starts
	remembered()

	var ratios []float64
	for b.Loop() {
		// This order cancels a drift of the machine's speed.
		without := forgotten()
		with := remembered() + remembered()
		without += forgotten()
		ratios = append(ratios, with/without)
	}
	slices.Sort(ratios)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratios[len(ratios)/2], "times-the-time")
}

//go:build unix

package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

func TestCallersWhoLeaveAreNotChargedAndDoNotOpenTheBreaker(t *testing.T) {
	t.Parallel()
	server, w := redistest.Start(t), &witness{}
	lim := limiter(t, open(t, server.URL(), w.option()), "api", sluice.Per(10, year), sluice.Concurrent(10))
	server.Freeze()
	for range 2 * failuresToOpen {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		if _, err := sluice.Reserve(ctx, lim.Charge("alice", 1)); err == nil {
			t.Error("a caller who left got a decision")
		}
		cancel()
	}
	server.Thaw()
	redistest.Await(t, "the charges to be given back", func() bool { return w.trips.Load() > 1 && remaining(t, lim, "alice") == 10 })
	if w.openings.Load() != 0 || w.errors.Load() != 0 {
		t.Errorf("%d openings and %d errors", w.openings.Load(), w.errors.Load())
	}
}

func TestWaitingCallsShareRoundTripsAndTheQueueIsBounded(t *testing.T) {
	t.Parallel()
	const queueSize = 8192
	smallQueue := Option{func(s *settings) { s.maxCalls = queueSize }}
	server, w := redistest.Start(t), &witness{}
	lim := limiter(t, open(t, server.URL(), w.option(), smallQueue, fillingBatches()), "api", sluice.Per(1e6, year), sluice.OnFailure(sluice.FailClosed))
	server.Freeze()
	const calls = queueSize + 1000
	var turnedAway atomic.Int64
	var callers sync.WaitGroup
	for range calls {
		callers.Go(func() {
			if d, _ := lim.Allow(t.Context(), "alice"); !d.Allowed {
				turnedAway.Add(1)
			}
		})
	}
	redistest.Await(t, "the queue to overflow", func() bool { return turnedAway.Load() >= 500 })
	server.Thaw()
	callers.Wait()
	if used := 1e6 - remaining(t, lim, "alice"); used != calls-turnedAway.Load() {
		t.Errorf("%d were charged, %d admitted", used, calls-turnedAway.Load())
	}
	if trips := w.trips.Load() - w.errors.Load(); trips > calls/20 {
		t.Errorf("%d calls made %d round trips", calls, trips)
	}
}

package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

// open gives a quiet store that does not time out on a busy machine.
func open(t testing.TB, url string, options ...Option) *Store {
	t.Helper()
	defaults := []Option{WithTimeout(time.Minute), WithLease(time.Hour), WithLogger(slog.New(slog.DiscardHandler))}
	s, err := Open(context.Background(), url, append(defaults, options...)...)
	assert.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// openAt gives a store that decides on the given clock, and always asks Redis.
func openAt(t testing.TB, url string, clock func() time.Time, options ...Option) store.Store {
	t.Helper()
	s := open(t, url, append(options, Option{func(s *settings) { s.clock = clock }})...)
	s.remote.refusals.disabled = true
	return s.remote
}

// year is long enough for nothing to refill during a test.
const year = 366 * 24 * time.Hour

func limiter(t testing.TB, s *Store, name string, options ...sluice.Option) *sluice.Limiter {
	t.Helper()
	lim, err := sluice.New(name, append(options, sluice.WithStore(s))...)
	assert.NoError(t, err)
	return lim
}

func allow(t testing.TB, lim *sluice.Limiter, key string) sluice.Decision {
	t.Helper()
	d, err := lim.Allow(context.Background(), key)
	assert.NoError(t, err)
	return d
}

// remaining is what Redis itself has left for the key.
func remaining(t testing.TB, lim *sluice.Limiter, key string) int64 {
	t.Helper()
	var d sluice.Decision
	redistest.Await(t, "an answer from Redis", func() bool {
		var err error
		d, err = lim.Peek(context.Background(), key)
		return err == nil && !d.Degraded
	})
	return d.Remaining
}

// A witness collects what a store logs and reports.
type witness struct {
	mu                 sync.Mutex
	log                strings.Builder
	trips, errors      atomic.Int64
	openings, closings atomic.Int64
}

func (w *witness) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *witness) logged(text string) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return int64(strings.Count(w.log.String(), text))
}

func (w *witness) option() Option {
	logger := WithLogger(slog.New(slog.NewTextHandler(w, nil)))
	observer := WithObserver(&sluice.Observer{
		Store: func(e sluice.StoreEvent) {
			if w.trips.Add(1); e.Err != nil {
				w.errors.Add(1)
			}
		},
		Breaker: func(e sluice.BreakerEvent) {
			if e.Open {
				w.openings.Add(1)
			} else {
				w.closings.Add(1)
			}
		},
	})
	return Option{func(s *settings) {
		logger.apply(s)
		observer.apply(s)
	}}
}

// fillingBatches makes batches fill while another is in flight, however slowly the callers start.
func fillingBatches() Option {
	return Option{func(s *settings) { s.linger = time.Minute }}
}

// yearly is a limit of n a year, or of n slots.
func yearly(t testing.TB, kind algorithm.Kind, n int64) *store.Limit {
	t.Helper()
	spec := algorithm.Spec{Kind: kind, N: n, Period: year}
	switch kind {
	case algorithm.Concurrent:
		spec.Period = 0
	case algorithm.LeakyBucket:
		spec.Queue = new(n - 1)
	}
	limit, err := store.NewLimit("api", spec)
	assert.NoError(t, err)
	return limit
}

// one is an entry that costs 1.
func one(limit *store.Limit, key string) store.Entry {
	return store.Entry{Limit: limit, Key: key, Cost: 1, Need: 1}
}

// left is what Redis has left of a limit for the key.
func left(t testing.TB, s *Store, limit *store.Limit, key string) int64 {
	t.Helper()
	entries := []store.Entry{{Limit: limit, Key: key}}
	redistest.Await(t, "an answer from Redis", func() bool {
		return s.remote.Apply(t.Context(), store.Peek, store.NoDeadline, entries) == nil
	})
	return entries[0].Remaining
}

// awaitFates waits until an error, which must be a Pending, is resolved.
func awaitFates(t testing.TB, err error) (entries []store.Entry, fates []store.Fate) {
	t.Helper()
	pending, ok := errors.AsType[*store.Pending](err)
	if !ok {
		t.Fatalf("the error is not pending: %v", err)
	}
	var resolved atomic.Bool
	pending.Then(func(e []store.Entry, f []store.Fate) {
		entries, fates = e, f
		resolved.Store(true)
	})
	redistest.Await(t, "the fates of a call", resolved.Load)
	return entries, fates
}

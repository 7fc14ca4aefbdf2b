package sluice_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
)

// queue starts a waiter for each cost, in order, and returns when each was served.
func queue(t *testing.T, lim *sluice.Limiter, costs ...int64) (served func() []time.Duration) {
	start, times := time.Now(), make([]time.Duration, len(costs))
	var wg sync.WaitGroup
	for i, cost := range costs {
		wg.Go(func() {
			if err := lim.WaitN(t.Context(), "key", cost); err != nil {
				t.Error(err)
			}
			times[i] = time.Since(start) / time.Second
		})
		synctest.Wait()
	}
	return func() []time.Duration { wg.Wait(); return times }
}

func TestWaitersAreServedInOrderOfArrival(t *testing.T) {
	for a, want := range map[sluice.Algorithm][]time.Duration{
		sluice.TokenBucket: {0, 9, 10, 12},
		sluice.GCRA:        {0, 9, 10, 12},
		sluice.FixedWindow: {0, 10, 20, 20},
		sluice.SlidingLog:  {0, 10, 20, 20},
		sluice.LeakyBucket: {0, 9, 19, 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			lim := limiter(t, sluice.Per(10, 10*time.Second).Using(a))
			if got := queue(t, lim, 9, 10, 1, 2)(); !slices.Equal(got, want) {
				t.Errorf("%s: served at seconds %d, want %d", a, got, want)
			}
		})
	}
}

func TestWaitFailsAtOnceWhenTheDeadlineCannotBeMet(t *testing.T) {
	for _, a := range []sluice.Algorithm{sluice.TokenBucket, sluice.GCRA, sluice.FixedWindow, sluice.SlidingLog, sluice.LeakyBucket} {
		for _, ahead := range []int{1, 2, 5} {
			synctest.Test(t, func(t *testing.T) {
				lim, start := limiter(t, sluice.PerSecond(1).Using(a)), time.Now()
				served := queue(t, lim, slices.Repeat([]int64{1}, ahead)...)
				turn := time.Duration(ahead) * time.Second
				short, cancel := context.WithTimeout(t.Context(), turn-time.Millisecond)
				defer cancel()
				if err := lim.Wait(short, "key"); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 0 {
					t.Errorf("%s behind %d: got %v after %v", a, ahead, err, time.Since(start))
				}
				enough, cancel := context.WithTimeout(t.Context(), turn+time.Millisecond)
				defer cancel()
				if err := lim.Wait(enough, "key"); err != nil || time.Since(start) != turn {
					t.Errorf("%s behind %d: got %v after %v, want its turn at %v", a, ahead, err, time.Since(start), turn)
				}
				served()
			})
		}
	}
}

func TestAWaiterThatGivesUpCostsNothing(t *testing.T) {
	for _, a := range []sluice.Algorithm{sluice.TokenBucket, sluice.LeakyBucket} {
		synctest.Test(t, func(t *testing.T) {
			lim := limiter(t, sluice.Per(1, 10*time.Second).Using(a))
			queue(t, lim, 1)()
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			if err := lim.Wait(ctx, "key"); !errors.Is(err, context.Canceled) {
				t.Errorf("%s: got %v", a, err)
			}
			if got := queue(t, lim, 1)(); got[0] != 9 {
				t.Errorf("%s: the next waited %d s, want 9", a, got[0])
			}
		})
	}
}

func TestARefundOrResetWakesAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := limiter(t, sluice.PerHour(1))
		r, _ := sluice.Reserve(t.Context(), lim.Charge("key", 1))
		served := queue(t, lim, 1, 1)
		time.Sleep(time.Second)
		cancelErr := r.Cancel(t.Context())
		time.Sleep(time.Second)
		if err := errors.Join(cancelErr, lim.Reset(t.Context(), "key")); err != nil {
			t.Fatal(err)
		}
		if got := served(); !slices.Equal(got, []time.Duration{1, 2}) {
			t.Errorf("served at seconds %d, want 1 and 2", got)
		}
	})
}

func TestWaitRefusesWhatCanNeverFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, start := limiter(t, sluice.PerSecond(1)), time.Now()
		served := queue(t, lim, 1, 1)
		for _, err := range []error{lim.WaitN(t.Context(), "key", 2), limiter(t, sluice.PerSecond(0)).Wait(t.Context(), "key")} {
			if !errors.Is(err, sluice.ErrNeverFits) || time.Since(start) != 0 {
				t.Errorf("got %v after %v", err, time.Since(start))
			}
		}
		served()
	})
}

package engine_test

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestWhatTheFallbackAdmittedNeverBecomesDebt(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind algorithm.Kind) {
		remote := newFaultyStore()
		remote.set(down)
		var l *engine.Limiter
		for range 3 { // each takes itself to be alone
			l = build(t, engine.Config{Name: "a", Backend: newInstance(t, remote).Backend}, daily(10, kind))
			expect(t, engine.Allowed, flat(l, 7))
		}
		remote.recover()
		assert.Equal(t, "the shared count", remote.used(l, ""), 10)
	})
}

func TestAWindowsCountGoesOnlyToThatWindow(t *testing.T) {
	for _, kind := range []algorithm.Kind{algorithm.FixedWindow, algorithm.SlidingCounter} {
		synctest.Test(t, func(t *testing.T) {
			remote, in := shared(t)
			l := build(t, engine.Config{Name: "a", Backend: in.Backend}, algorithm.Spec{N: 20, Period: time.Hour, Kind: kind})
			remote.set(down)
			expect(t, engine.Allowed, flat(l, 7))
			time.Sleep(time.Hour)
			expect(t, engine.Allowed, flat(l, 2))
			remote.recover()
			assert.Equal(t, "the count of the second window", remote.used(l, ""), 2)

			// This window ends while its count is on the way.
			remote.set(down)
			expect(t, engine.Allowed, engine.Charge{Limiter: l, Key: "late", Cost: engine.Flat(5)})
			remote.mu.Lock()
			remote.before = func(op store.Op) {
				if op == store.Take {
					time.Sleep(time.Hour)
				}
			}
			remote.mu.Unlock()
			remote.recover()
			time.Sleep(time.Hour)
			assert.Equal(t, "the count of the third window", remote.used(l, "late"), 0)
		})
	}
}

func TestANewBillingDayLosesNothingOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, in := shared(t)
		onDay := func(day int) *engine.Limiter {
			monthly := algorithm.Spec{N: 20, Calendar: algorithm.Month, RenewsOnBillingDay: true, BillingDay: day}
			return build(t, engine.Config{Name: "a", Backend: in.Backend}, monthly)
		}
		expect(t, engine.Allowed, flat(onDay(20), 3))
		remote.set(down)
		expect(t, engine.Allowed, flat(onDay(10), 4))
		remote.recover()
		assert.Equal(t, "the shared count", remote.used(onDay(10), ""), 7)
	})
}

func TestABucketSendsOnlyWhatItStillHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend}, hourly(60, 0))
		remote.set(down)
		expect(t, engine.Allowed, flat(l, 50))
		time.Sleep(20 * time.Minute)
		remote.recover()
		assert.Equal(t, "the shared count", remote.used(l, ""), 30)
	})
}

func TestWhatIsAdmittedUnderFailOpenIsSentToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend, OnFailure: engine.FailOpen, Instances: 5}, daily(10, 0))
		remote.set(down)
		for range 7 {
			expect(t, engine.Allowed, flat(l, 1))
		}
		remote.recover()
		assert.Equal(t, "the shared count", remote.used(l, ""), 7)
	})
}

func TestALateCallIsChargedAsTheFallbackDecidedIt(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind algorithm.Kind) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend, Instances: 3}, daily(9, kind))
		remote.set(answersLate)
		assert.Equal(t, "admitted", spend(t, l), 3)
		assert.Equal(t, "the count with the refused call", remote.used(l, ""), 4)
		remote.recover()
		assert.Equal(t, "the shared count", remote.used(l, ""), 3)
	})
}

func TestADoubtfulUpdateIsCountedAndNeverSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend}, daily(100, 0))
		first := expect(t, engine.Allowed, flat(l, 20))
		remote.set(cutAfterRun)
		expect(t, engine.Allowed, flat(l, 3))
		_ = first.Settle(t.Context(), flat(l, 15))
		remote.recover()
		assert.Equal(t, "the shared count", remote.used(l, ""), 18)
		assert.Equal(t, "the backlog", in.progress(), engine.BacklogProgress{Doubtful: 2})
	})
}

func TestASettlementThatNeverRanIsSentOnRecovery(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind algorithm.Kind) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend}, daily(1000, kind), algorithm.Spec{N: 2, Kind: algorithm.Concurrent})
		less := expect(t, engine.Allowed, flat(l, 900))
		more := expect(t, engine.Allowed, flat(l, 10))
		remote.set(down)
		if less.Settle(t.Context(), flat(l, 30)) == nil || more.Settle(t.Context(), flat(l, 50)) == nil {
			t.Error("a settlement that is only queued reported success")
		}
		if kind != algorithm.SlidingLog { // a remembered log has no entry to refund
			hasLeft(t, l, 920)
		}
		remote.recover()
		hasLeft(t, l, 920, 2)
		assert.Equal(t, "the backlog", in.progress(), engine.BacklogProgress{Sent: 4})
	})
}

func TestADegradedReservationCanBeSettledAfterItWasSent(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind algorithm.Kind) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend}, daily(1000, kind))
		remote.set(down)
		early := expect(t, engine.Allowed, flat(l, 400))
		late := expect(t, engine.Allowed, flat(l, 500))
		assert.NoError(t, early.Settle(t.Context(), flat(l, 10)))
		remote.recover()
		assert.Equal(t, "the shared count", remote.used(l, ""), 510)
		assert.NoError(t, late.Settle(t.Context(), flat(l, 20)))
		remote.recover()
		assert.Equal(t, "the settled count", remote.used(l, ""), 30)
	})
}

func TestAFloodCrowdsOutNeitherQuotasNorSettlements(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, in := shared(t)
		in.LimitBacklog(100)
		quota := build(t, engine.Config{Name: "quota", Backend: in.Backend}, daily(100, 0))
		short := build(t, engine.Config{Name: "short", Backend: in.Backend}, algorithm.Spec{N: 1, Period: time.Minute})
		before := expect(t, engine.Allowed, flat(quota, 50))
		flood := func(l *engine.Limiter) {
			for i := range 1000 {
				expect(t, engine.Allowed, engine.Charge{Limiter: l, Key: strconv.Itoa(i), Cost: engine.Flat(1)})
			}
		}
		remote.set(down)
		flood(short)
		expect(t, engine.Allowed, flat(quota, 3))
		flood(quota)
		expect(t, engine.Allowed, flat(quota, 4))
		_ = before.Cancel(t.Context())
		remote.recover()
		assert.Equal(t, "the quota's count", remote.used(quota, ""), 7)
		got := in.progress()
		if got.Sent > 100 || got.Sent+got.Dropped != 2002 || in.logged("will never reach") == 0 {
			t.Errorf("got %+v, want each of 2,002 updates sent or dropped, and a line in the log", got)
		}
	})
}

func TestTheBacklogLeavesRoomForLiveCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend}, daily(100, 0))
		var inFlight, tooMany atomic.Int64
		remote.before = func(store.Op) {
			if inFlight.Add(1) > 128 {
				tooMany.Add(1)
			}
			time.Sleep(time.Millisecond)
			inFlight.Add(-1)
		}
		remote.set(down)
		for i := range 2000 {
			expect(t, engine.Allowed, engine.Charge{Limiter: l, Key: strconv.Itoa(i), Cost: engine.Flat(1)})
		}
		remote.recover()
		assert.Equal(t, "the backlog", in.progress(), engine.BacklogProgress{Sent: 2000})
		assert.Equal(t, "calls beyond one batch", tooMany.Load(), 0)
	})
}

func TestCloseSendsWhatItCanAndCountsTheRest(t *testing.T) {
	for atClose, want := range map[health]engine.BacklogProgress{well: {Sent: 1}, down: {Dropped: 1}} {
		synctest.Test(t, func(t *testing.T) {
			remote, in := shared(t)
			l := build(t, engine.Config{Name: "a", Backend: in.Backend}, daily(100, 0))
			remote.set(down)
			expect(t, engine.Allowed, flat(l, 5))
			synctest.Wait()
			remote.set(atClose)
			in.Close()
			assert.Equal(t, "the backlog", in.progress(), want)
			assert.Equal(t, "the shared count", remote.used(l, ""), int64(5*want.Sent))
		})
	}
}

// Whatever the order of faults, calls and settlements, the shared count ends as
// the sum of what was given, as long as no answer is lost.
func TestTheSharedCountEndsAsWhatWasGiven(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			kind := []algorithm.Kind{algorithm.FixedWindow, algorithm.SlidingCounter}[seed%2]
			remote := newFaultyStore()
			var limiters []*engine.Limiter
			for _, mode := range []engine.FailureMode{engine.FailLocal, engine.FailLocal, engine.FailOpen, engine.FailClosed} {
				config := engine.Config{Name: "a", Backend: newInstance(t, remote).Backend, Instances: 1000, OnFailure: mode}
				limiters = append(limiters, build(t, config, daily(100_000, kind)))
			}

			var given int64
			var open []*engine.Reservation
			for range 300 {
				switch step := random.IntN(10); {
				case step == 0:
					remote.set([]health{well, down, answersLate, runsLate}[random.IntN(4)])
				case step == 1:
					remote.answerLateCalls()
				case step == 2:
					time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
				case step < 6 && len(open) > 0:
					i := random.IntN(len(open))
					item := open[i].Items[0]
					actual := random.Int64N(40)
					_ = open[i].Settle(t.Context(), flat(item.Limiter, actual))
					given += actual - item.Cost
					open = append(open[:i], open[i+1:]...)
				default:
					cost := random.Int64N(30)
					r, err := engine.Reserve(t.Context(), 0, flat(limiters[random.IntN(len(limiters))], cost))
					assert.NoError(t, err)
					if r.Outcome == engine.Allowed {
						given += cost
						open = append(open, r)
					}
				}
			}
			synctest.Wait()
			remote.recover()
			assert.Equal(t, "the shared count with seed "+strconv.FormatUint(seed, 10), remote.used(limiters[0], ""), given)
		})
	}
}

func TestALimitThatChangesInAnOutageLosesNoCharges(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind algorithm.Kind) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend}, daily(100, kind))
		raised := build(t, engine.Config{Name: "a", Backend: in.Backend}, daily(150, kind))
		expect(t, engine.Allowed, flat(l, 90))
		remote.set(down)
		expect(t, engine.Allowed, flat(l, 5))
		want := 95 + spend(t, raised)
		if kind == algorithm.GCRA {
			want += 45 // its state is a time, so 90 of 100 are read as 135 of 150
		}
		remote.recover()
		if got := remote.used(raised, ""); got != want || got <= 100 {
			t.Errorf("the shared count is %d, want %d", got, want)
		}
	})
}

func TestUsageReportedInAnOutageIsSentWhole(t *testing.T) {
	forEachKind(t, func(t *testing.T, kind algorithm.Kind) {
		remote, in := shared(t)
		l := build(t, engine.Config{Name: "a", Backend: in.Backend, Instances: 2}, daily(100, kind))
		remote.set(down)
		call := expect(t, engine.Allowed, flat(l, 10))
		cancelled := expect(t, engine.Allowed, flat(l, 7))
		assert.NoError(t, call.Settle(t.Context(), flat(l, 130)))
		_, err := engine.Record(t.Context(), flat(l, 250))
		assert.NoError(t, err)
		assert.NoError(t, cancelled.Cancel(t.Context()))
		remote.recover()
		assert.Equal(t, "the shared count", remote.used(l, ""), 380)
		assert.Equal(t, "the backlog", in.progress(), engine.BacklogProgress{Sent: 2})
	})
}

func TestAnAdmissionThatFindsNoRoomIsCountedAsDropped(t *testing.T) {
	for elsewhere, want := range map[int64]engine.BacklogProgress{3: {Sent: 1}, 4: {Sent: 1, Dropped: 1}, 10: {Dropped: 1}} {
		synctest.Test(t, func(t *testing.T) {
			remote, in := shared(t)
			l := build(t, engine.Config{Name: "a", Backend: in.Backend}, daily(10, 0))
			remote.SetInUse(l.Limits()[0], "", elsewhere)
			remote.set(down)
			expect(t, engine.Allowed, flat(l, 7))
			remote.recover()
			assert.Equal(t, "the backlog", in.progress(), want)
		})
	}
}

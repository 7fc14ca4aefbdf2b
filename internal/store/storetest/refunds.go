package storetest

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func refundTests() map[string]func(*scene) {
	tests := map[string]func(*scene){
		"a late refund mints nothing":                         lateRefundMintsNothing,
		"time and a refund never return the same tokens":      timeAndRefundShareOneCharge,
		"a refund from before a reset mints nothing":          refundAfterResetMintsNothing,
		"a reset keeps the refunds of other keys and charges": resetKeepsOtherRefunds,
		"steady long streams get their reservations back":     steadyStreamsAreRefunded,
	}
	for _, kind := range rateKinds() {
		tests[kind.String()+" refunds by its definition"] = func(s *scene) {
			rng := rand.New(rand.NewPCG(3, uint64(kind)))
			for i, spec := range drawSpecs(rng, kind, 8) {
				s.at(0)
				s.followRefundModel(rng, s.limiter(fmt.Sprint(i), spec), spec)
			}
		}
	}
	return tests
}

func lateRefundMintsNothing(s *scene) {
	for _, kind := range countingKinds() {
		l := s.limiter("a", s.spec("100/500ms", kind))
		var old []*engine.Reservation
		for range 3 {
			old = append(old, s.admits(l, 100))
			s.pass(sec)
		}
		admitted := s.passes(l, 101)
		for _, r := range old {
			assert.NoError(s, r.Settle(s.Context(), charge(l, 0)))
			admitted += s.passes(l, 1)
		}
		assert.Equal(s, kind.String()+" admits at one instant", admitted, 100)
	}
}

func timeAndRefundShareOneCharge(s *scene) {
	s.buckets("100/100s", 0, func(l *engine.Limiter) {
		first := s.admits(l, 60)
		s.at(45 * sec) // time has returned 45 of the 60
		s.admits(l, 85)
		assert.NoError(s, first.Cancel(s.Context()))
		s.hasLeft(l, 15)

		// Behind a debt of 85, time has returned nothing of this charge.
		second := s.admits(l, 15)
		s.pass(80 * sec)
		s.admits(l, 80)
		assert.NoError(s, second.Cancel(s.Context()))
		s.hasLeft(l, 15)
	})
}

func refundAfterResetMintsNothing(s *scene) {
	for _, kind := range rateKinds() {
		l := s.limiter("a", s.spec("100/m", kind))
		old := s.admits(l, 100)
		// Limiters of one name share their state, and so their resets.
		assert.NoError(s, s.limiter("a", s.spec("5/m", kind)).Reset(s.Context(), "key"))
		s.admits(l, 100)
		assert.NoError(s, old.Cancel(s.Context()))
		assert.Equal(s, kind.String()+" admits after the refund", s.passes(l, 1), 0)
	}
}

func resetKeepsOtherRefunds(s *scene) {
	for _, kind := range countingKinds() {
		l := s.limiter("a", s.spec("100/m", kind))
		other := s.limiter("b", s.spec("100/m", kind))
		assert.NoError(s, l.Reset(s.Context(), "key"))
		r := s.reserve(0, charge(l, 100), charge(other, 100))
		assert.NoError(s, l.Reset(s.Context(), "another key"))
		assert.NoError(s, other.Reset(s.Context(), "key"))
		assert.NoError(s, r.Settle(s.Context(), charge(l, 30), charge(other, 120)))
		s.hasLeft(l, 70)
		s.hasLeft(other, 80) // what was used beyond the reservation still counts
	}
}

// steadyStreamsAreRefunded keeps a limit busy with streams that use a twentieth
// of what they reserve. If every refund is whole, the bucket's refill pays only
// for what they use.
func steadyStreamsAreRefunded(s *scene) {
	const (
		reserved = 4096
		used     = 200
		length   = 30 // seconds
		duration = 300
	)
	s.buckets("100000/m", 0, func(l *engine.Limiter) {
		var startedAt [duration][]*engine.Reservation
		var started, ended int64
		for second := range duration {
			s.at(time.Duration(second) * sec)
			if second >= length {
				for _, r := range startedAt[second-length] {
					assert.NoError(s, r.Settle(s.Context(), charge(l, used)))
					ended++
				}
			}
			for {
				r := s.reserve(0, charge(l, reserved))
				if r.Outcome != engine.Allowed {
					break
				}
				startedAt[second] = append(startedAt[second], r)
				started++
			}
		}
		supplied := int64(100_000 + 100_000*(duration-1)/60)
		accounted := ended*used + (started-ended)*reserved
		// Only the first streams meet a full bucket. Time returns their tokens,
		// so one stream's length of refill is not refunded as well.
		least := supplied - 100_000*length/60 - reserved
		if accounted < least || accounted > supplied {
			s.Errorf("%s: %d streams account for %d tokens, want %d to %d", l.Limits()[0].Kind, started, accounted, least, supplied)
		}
	})
}

// refundModel says what refunds must do, in two ways that share no code with
// the stores. Times are microseconds.
type refundModel struct {
	// truth has each charge at its final cost, as if that had been known from
	// the start. Windows and logs must equal it, and a bucket must not beat it.
	truth model
	// paidOff is when a bucket that follows the rule for refunds is full again.
	paidOff *big.Rat
	// overlapped says that one refund came between another's charge and refund,
	// after which a bucket may beat the truth.
	overlapped bool
	refunds    int64
}

// openCharge is a reservation that has not been settled.
type openCharge struct {
	*engine.Reservation
	index         int   // in truth.admitted
	paidOff       int64 // just after the charge, rounded up
	refundsBefore int64
}

func later(a, b *big.Rat) *big.Rat {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

func (m *refundModel) charge(r *engine.Reservation, now, cost int64) openCharge {
	m.truth.admitted = append(m.truth.admitted, admission{now, cost})
	m.paidOff = new(big.Rat).Add(later(m.paidOff, rat(now)), times(m.truth.interval(), cost))
	return openCharge{r, len(m.truth.admitted) - 1, ceil(m.paidOff), m.refunds}
}

func (m *refundModel) refund(c openCharge, now, amount int64) {
	m.truth.admitted[c.index].cost -= amount
	m.overlapped = m.overlapped || m.refunds > c.refundsBefore
	m.refunds++
	if m.truth.kind == algorithm.LeakyBucket && c.paidOff != ceil(m.paidOff) {
		return // it is not the last booked turn
	}
	whole := times(m.truth.interval(), amount)
	stillOwed := rat(max(c.paidOff-now, 0))
	given := whole
	if stillOwed.Cmp(whole) < 0 {
		given = stillOwed
	}
	m.paidOff = new(big.Rat).Sub(m.paidOff, given)
}

// check compares the model with what a store says of the limit at now.
func (m *refundModel) check(s *scene, what string, now int64, it *engine.Item) {
	switch m.truth.kind {
	case algorithm.FixedWindow, algorithm.SlidingLog, algorithm.SlidingCounter:
		assert.Equal(s, what+"remaining", it.Remaining, max(m.truth.room(now), 0))
		return
	}
	backlog := new(big.Rat).Sub(later(m.paidOff, rat(now)), rat(now))
	assert.Equal(s, what+"full again in", it.Reset.UnixMicro()-now, ceil(backlog))
	if m.truth.kind != algorithm.LeakyBucket {
		debt := new(big.Rat).Quo(backlog, m.truth.interval())
		assert.Equal(s, what+"remaining", it.Remaining, m.truth.capacity-ceil(debt))
	}
	if !m.overlapped {
		// Each refund may gain the microsecond by which its ticket is rounded.
		minted := floor(m.truth.backlog(now)) - (it.Reset.UnixMicro() - now)
		assert.Equal(s, what+"mints nothing", minted <= m.refunds, true)
	}
}

func (s *scene) followRefundModel(rng *rand.Rand, l *engine.Limiter, spec algorithm.Spec) {
	capacity := l.Limits()[0].Capacity
	m := &refundModel{
		truth:   model{kind: spec.Kind, n: spec.N, period: spec.Period.Microseconds(), capacity: capacity},
		paidOff: rat(0),
	}
	const turns = 60
	var open []openCharge
	for turn := range turns {
		s.pass(drawPause(rng, spec.Period) / 2)
		now := s.micros.Load()
		if len(open) > 0 && rng.IntN(3) == 0 {
			i := rng.IntN(len(open))
			c := open[i]
			open = slices.Delete(open, i, i+1)
			cost := m.truth.admitted[c.index].cost
			final := rng.Int64N(cost) * rng.Int64N(2) // half are cancelled
			assert.NoError(s, c.Settle(s.Context(), charge(l, final)))
			m.refund(c, now, cost-final)
			if turn < turns/2 {
				open = nil // keep the other charges, so that no refunds overlap yet
			}
		} else {
			cost := 1 + rng.Int64N(max(capacity>>rng.IntN(3), 1))
			r := s.reserve(engine.NoDeadline, charge(l, cost))
			if r.Outcome == engine.Allowed {
				open = append(open, m.charge(r, now, cost))
			}
		}
		d, err := engine.Peek(s.Context(), charge(l, 1))
		assert.NoError(s, err)
		m.check(s, fmt.Sprintf("%+v, turn %d: ", spec, turn), now, &d.Items[0])
		if s.Failed() {
			s.FailNow()
		}
	}
}

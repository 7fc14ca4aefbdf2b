package engine

import (
	"math"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// An update is a change to one state that the shared store may lack. It is one
// of two things:
//
//   - An admission is cost that the fallback admitted. The store is charged only
//     what the fallback still holds of it, and only as far as the limit has room.
//     Usage that was reported after the fact waits with it, and is charged whole.
//   - A correction is a settlement, or the release of a slot. It is sent as it is.
//
// An update goes back to the queue only when it is known not to have run, so
// it is applied at most once:
//
//	unconfirmed -> queued -> unconfirmed -> ... -> applied or abandoned
//
// The fallback's lock guards every field.
type update struct {
	account *account
	limit   *store.Limit
	// localLimit is the share that admitted the cost. It is nil for a correction.
	localLimit *store.Limit
	stage      stage
	wasQueued  bool
	// wasCut says that the limit had room for only a part of the admission.
	wasCut bool

	// cost is what the store should be charged. It is negative for a refund.
	cost int64
	// usage is the part of an admission's cost that was reported after the fact.
	usage int64
	// expires is when the update stops mattering, in Unix microseconds.
	expires int64
	// ticket names the charge that a refund goes to. An admission gets one once it is applied.
	ticket int64
	// charged is what the store holds of an applied admission.
	charged int64
	// mergedInto is the queued admission that has taken over this one's cost.
	mergedInto *update
}

type stage uint8

const (
	unconfirmed stage = iota // in a call whose fate is not known yet
	queued
	applied
	abandoned
)

const neverExpires = math.MaxInt64

func (u *update) isAdmission() bool { return u.localLimit != nil }

// takeOver adds another admission of the same state to u. If the key's limit has
// changed between the two, the larger one has to hold their sum.
func (u *update) takeOver(other *update) {
	u.cost = min(u.cost+other.cost, algorithm.MaxCost)
	u.usage = min(u.usage+other.usage, algorithm.MaxCost)
	if other.limit.Capacity > u.limit.Capacity {
		u.limit = other.limit
		u.localLimit = other.localLimit
	}
	other.mergedInto = u
}

// countsInWindows reports whether a charge to limit belongs to one window. The
// ticket of such a charge is the end of that window.
func countsInWindows(limit *store.Limit) bool {
	return limit.Kind == algorithm.FixedWindow || limit.Kind == algorithm.SlidingCounter
}

// newAdmissionLocked returns an unconfirmed admission of cost, for which the
// local store gave localTicket. The cost is 0 if the fallback refused the call,
// so that a late charge is refunded in whole.
func (b *backlog) newAdmissionLocked(s share, key string, cost, localTicket int64) *update {
	u := &update{limit: s.whole, localLimit: s.local, cost: cost, expires: neverExpires}
	if countsInWindows(s.whole) {
		u.expires = localTicket
	}
	b.openLocked(u, key)
	return u
}

// newCorrectionLocked returns an unconfirmed correction for an entry of Adjust.
func (b *backlog) newCorrectionLocked(entry store.Entry) *update {
	limit := entry.Limit
	u := &update{limit: limit, cost: entry.Cost, ticket: entry.At, expires: neverExpires}
	now := b.local.Now()
	switch {
	case entry.Cost < 0:
		// The store itself ignores a refund that comes too late.
	case countsInWindows(limit):
		u.expires = limit.WindowEnd(now)
	default:
		// By then the limit would have been renewed by as much as the charge.
		periods := min(entry.Cost, algorithm.MaxUse*limit.Capacity)/limit.N + 1
		u.expires = now + periods*limit.Period
	}
	b.openLocked(u, entry.Key)
	return u
}

// splitOffUsageLocked takes the usage out of a queued admission. It returns an
// unconfirmed correction for what is still owed of it, or nil.
func (b *backlog) splitOffUsageLocked(u *update) *update {
	owed := min(u.usage, b.owedLocked(u))
	u.cost -= u.usage
	u.usage = 0
	if owed == 0 {
		return nil
	}
	correction := b.newCorrectionLocked(store.Entry{Limit: u.limit, Key: u.account.id.key, Cost: owed})
	correction.wasQueued = true
	return correction
}

// countCutLocked counts an admission that its limit had too little room for.
// Under a short limit that is usual, and is soon of no account.
func (b *backlog) countCutLocked(u *update) {
	if isRemembered(u.limit) {
		b.progress.Dropped++
	}
}

// owedLocked is how much of u is still worth sending.
func (b *backlog) owedLocked(u *update) int64 {
	switch {
	case u.account.wasReset || b.local.Now() >= u.expires:
		return 0
	case u.isAdmission() && !countsInWindows(u.limit):
		// What time has given back here would have been given back there.
		return min(u.cost, b.local.InUse(u.localLimit, u.account.id.key))
	}
	return u.cost
}

// resolveLocked takes in the fate of an unconfirmed update. If it ran, the store
// charged the given amount under ticket.
func (b *backlog) resolveLocked(u *update, fate store.Fate, charged, ticket int64) {
	if u.isAdmission() {
		u.account.unconfirmed -= u.cost
	}
	switch fate {
	case store.NotRun:
		b.enqueueLocked(u)
	case store.Doubtful:
		b.progress.Doubtful++
		b.closeLocked(u, abandoned)
	case store.Ran:
		if u.wasQueued {
			b.progress.Sent++
		}
		if u.wasCut {
			b.countCutLocked(u)
		}
		if u.isAdmission() {
			u.charged = charged
			u.ticket = ticket
			if b.missedItsWindow(u) {
				u.cost = 0
			}
			b.refundExcessLocked(u)
		}
		b.closeLocked(u, applied)
	}
	b.startSenderLocked()
}

// missedItsWindow reports whether an applied admission was charged to another
// window than its own: one of the two has just ended. Otherwise their ends differ
// only if the limit's window was moved, as by a new billing day.
func (b *backlog) missedItsWindow(u *update) bool {
	if !countsInWindows(u.limit) || u.ticket == u.expires {
		return false
	}
	return min(u.ticket, u.expires) <= b.local.Now()+algorithm.Skew
}

// reduceLocked takes a refund off an admission, wherever it has got to.
func (b *backlog) reduceLocked(u *update, refund int64) {
	for u.mergedInto != nil {
		u = u.mergedInto
	}
	refund = min(refund, u.cost-u.usage)
	u.cost -= refund
	switch u.stage {
	case unconfirmed:
		u.account.unconfirmed -= refund
	case applied:
		b.refundExcessLocked(u)
	}
}

// refundExcessLocked queues a refund of what the store has charged for an
// admission beyond its cost.
func (b *backlog) refundExcessLocked(u *update) {
	excess := u.charged - u.cost
	if excess <= 0 || u.account.wasReset {
		return
	}
	u.charged = u.cost
	refund := store.Entry{Limit: u.limit, Key: u.account.id.key, Cost: -excess, At: u.ticket}
	b.resolveLocked(b.newCorrectionLocked(refund), store.NotRun, 0, 0)
}

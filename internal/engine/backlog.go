package engine

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
)

const (
	// maxBacklogBytes holds about 200,000 updates with short keys.
	maxBacklogBytes = 64 << 20
	// updateBytes is the memory of a queued update and its account, without the key.
	updateBytes = 300
	// longPeriod, in microseconds, sets quotas apart from limits that a flood
	// of short-lived keys may meet.
	longPeriod = int64(time.Hour / time.Microsecond)
)

// A backlog holds the updates that the shared store may lack. The admissions of
// one state are summed, so it grows with the keys and not with the calls.
// It is in memory, and is lost if the process is killed.
//
// The fallback's lock guards it.
type backlog struct {
	local *memory.Store
	// maxBytes bounds the queues. Unconfirmed updates are bounded by the calls
	// that the store has in flight.
	maxBytes int
	bytes    int
	sweptAt  int64

	accounts map[stateID]*account
	// open counts the updates that are queued or unconfirmed. It is read without the lock.
	open atomic.Int64
	// Corrections are sent first, since a refund may make room for an admission.
	corrections, admissions []*update
	// progress is what has happened since the monitor was last told.
	progress BacklogProgress

	// send is the sender's goroutine, which runs while there is work.
	send func(done chan<- struct{})
	// senderDone is closed when that goroutine ends. It is nil while none runs.
	senderDone chan struct{}
	closed     bool
}

type stateID struct {
	limit uint64
	key   string
}

// An account gathers the open updates of one state.
type account struct {
	id   stateID
	open int
	// queued is the admission that later ones are added to, or nil.
	queued *update
	// unconfirmed is the cost of the admissions whose fate is not known yet.
	unconfirmed int64
	// wasReset voids the updates. Later ones get a new account.
	wasReset bool
}

func (b *backlog) isEmpty() bool { return b.open.Load() == 0 }

// queuedLocked is the cost admitted for a state that waits to be sent.
func (b *backlog) queuedLocked(limit *store.Limit, key string) int64 {
	account := b.accounts[stateID{limit.ID, key}]
	if account == nil || account.queued == nil {
		return 0
	}
	return b.owedLocked(account.queued)
}

// unreportedLocked is the cost admitted for a state that the store has not confirmed.
func (b *backlog) unreportedLocked(limit *store.Limit, key string) int64 {
	account := b.accounts[stateID{limit.ID, key}]
	if account == nil {
		return 0
	}
	return account.unconfirmed + b.queuedLocked(limit, key)
}

// forgetLocked voids the updates of a state.
func (b *backlog) forgetLocked(limit *store.Limit, key string) {
	id := stateID{limit.ID, key}
	if account := b.accounts[id]; account != nil {
		account.wasReset = true
		delete(b.accounts, id)
	}
}

// openLocked enters a new, unconfirmed update in the account of its state.
func (b *backlog) openLocked(u *update, key string) {
	u.account = b.accounts[stateID{u.limit.ID, key}]
	if u.account == nil {
		// The key may be part of a larger string, such as a request's head.
		u.account = &account{id: stateID{u.limit.ID, strings.Clone(key)}}
		if b.accounts == nil {
			b.accounts = map[stateID]*account{}
		}
		b.accounts[u.account.id] = u.account
	}
	u.account.open++
	b.open.Add(1)
	if u.isAdmission() {
		u.account.unconfirmed += u.cost
	}
}

// closeLocked ends an update that is not queued.
func (b *backlog) closeLocked(u *update, final stage) {
	u.stage = final
	u.account.open--
	if u.account.open == 0 && !u.account.wasReset {
		delete(b.accounts, u.account.id)
	}
	stillOpen := b.open.Add(-1)
	if stillOpen == 0 {
		b.accounts = nil // a map never gives its memory back
	}
}

// enqueueLocked queues an update that is known not to have run.
func (b *backlog) enqueueLocked(u *update) {
	if b.owedLocked(u) == 0 {
		b.closeLocked(u, abandoned)
		return
	}
	if earlier := u.account.queued; u.isAdmission() && earlier != nil && earlier.expires == u.expires {
		earlier.takeOver(u)
		b.closeLocked(u, abandoned)
		return
	}
	if b.closed || !b.makeRoomLocked(u) {
		b.progress.Dropped++
		b.closeLocked(u, abandoned)
		return
	}
	u.stage = queued
	u.wasQueued = true
	b.bytes += u.bytes()
	if u.isAdmission() {
		u.account.queued = u
		b.admissions = append(b.admissions, u)
	} else {
		b.corrections = append(b.corrections, u)
	}
}

// dequeueLocked makes a queued update unconfirmed. The caller has taken it off its queue.
func (b *backlog) dequeueLocked(u *update) {
	u.stage = unconfirmed
	b.bytes -= u.bytes()
	if u.account.queued == u {
		u.account.queued = nil
	}
}

// abandonLocked ends a queued update unsent. The caller has taken it off its queue.
func (b *backlog) abandonLocked(u *update) {
	b.dequeueLocked(u)
	b.closeLocked(u, abandoned)
}

func (u *update) bytes() int { return updateBytes + len(u.account.id.key) }

// makeRoomLocked reports whether u may be queued. Admissions under short limits
// may fill half of the backlog, and other admissions a further quarter. So a
// flood of keys crowds out neither quotas nor settlements.
func (b *backlog) makeRoomLocked(u *update) bool {
	most := b.maxBytes
	switch {
	case u.isAdmission() && u.limit.Period < longPeriod:
		most = b.maxBytes / 2
	case u.isAdmission():
		most = b.maxBytes / 4 * 3
	}
	if b.bytes+u.bytes() > most {
		b.sweepLocked()
	}
	return b.bytes+u.bytes() <= most
}

// sweepLocked drops the admissions that have expired, at most once a second.
func (b *backlog) sweepLocked() {
	now := b.local.Now()
	if now < b.sweptAt+time.Second.Microseconds() && now >= b.sweptAt {
		return
	}
	b.sweptAt = now
	b.admissions = slices.DeleteFunc(b.admissions, func(u *update) bool {
		expired := b.owedLocked(u) == 0
		if expired {
			b.abandonLocked(u)
		}
		return expired
	})
}

// startSenderLocked starts the sender if there is something to send or to report.
func (b *backlog) startSenderLocked() {
	if b.senderDone != nil || b.closed || b.isIdleLocked() {
		return
	}
	b.senderDone = make(chan struct{})
	go b.send(b.senderDone)
}

func (b *backlog) isIdleLocked() bool {
	return b.waitingLocked() == 0 && b.progress == BacklogProgress{}
}

func (b *backlog) waitingLocked() int { return len(b.corrections) + len(b.admissions) }

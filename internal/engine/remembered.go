package engine

import (
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// Each answer of the shared store is remembered, so that an outage gives a key
// its share of what was left and not a fresh allowance. What other instances
// have charged since that answer is unknown, so this errs toward admitting.

// minRemembered is the shortest period that is remembered, in microseconds.
// A shorter limit is renewed too soon for it to matter.
const minRemembered = int64(time.Minute / time.Microsecond)

// shareRetryAfter is the longest wait, in microseconds, that is asked of a key
// whose limit may have room: the shared store may be back by then.
const shareRetryAfter = int64(10 * time.Second / time.Microsecond)

func isRemembered(limit *store.Limit) bool { return limit.Period >= minRemembered }

// usedReport names the state in which a report is kept once a local count has
// started from it.
func usedReport(whole *store.Limit) *store.Limit {
	limit := *whole
	limit.ID = ^whole.ID
	return &limit
}

// remember keeps the use that the shared store has reported in entry.
func (f *fallback) remember(entry *store.Entry) {
	if !isRemembered(entry.Limit) {
		return
	}
	inUse := entry.InUse
	if entry.Limit.Kind == algorithm.FixedWindow && entry.Reset <= f.remembered.Now() {
		inUse = 0 // our clock is ahead, and the count must not pass into the next window
	}
	f.remembered.SetInUse(entry.Limit, entry.Key, inUse)
	if inUse == 0 && f.backlog.isEmpty() {
		// An unused key leaves nothing to remember, so nothing would replace
		// the count of an earlier outage.
		f.local.SetInUse(entry.Limit, entry.Key, 0)
		f.remembered.SetInUse(usedReport(entry.Limit), entry.Key, 0)
	}
}

// startFromRememberedLocked sets a key's local count to this instance's share
// of what the shared store last reported. Each report is used once, and the
// local count goes on from there until the next.
func (f *fallback) startFromRememberedLocked(s share, key string) {
	if !isRemembered(s.whole) {
		return
	}
	inUse := f.remembered.InUse(s.whole, key)
	if inUse == 0 {
		return
	}
	f.remembered.SetInUse(s.whole, key, 0)
	f.remembered.SetInUse(usedReport(s.whole), key, inUse)

	left := s.whole.Capacity - inUse // negative in debt
	reported := s.local.Capacity - s.ofWhatIsLeft(left)
	unreported := f.backlog.unreportedLocked(s.whole, key)
	// Their sum must not make debt that neither has alone.
	most := max(s.local.Capacity, reported, unreported)
	f.local.SetInUse(s.local, key, min(reported+unreported, most))
}

// onlyShareIsSpentLocked reports whether a cost that this instance's share has
// refused would fit the whole limit, as far as the instance knows.
func (f *fallback) onlyShareIsSpentLocked(s share, key string, cost int64) bool {
	if s.instances == 1 || !isRemembered(s.whole) {
		return false
	}
	known := f.remembered.InUse(usedReport(s.whole), key) + f.backlog.unreportedLocked(s.whole, key)
	return known+max(cost, 1) <= s.whole.Capacity
}

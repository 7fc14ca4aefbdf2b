package redisstore

import (
	"time"

	"github.com/sluice/sluice"
)

// badAnswerLogEvery is the least time between two log lines about bad answers.
const badAnswerLogEvery = 10 * time.Second

// report tells the observer of a round trip, or of a call that failed without one.
func (r *remote) report(event sluice.StoreEvent) {
	if r.observer != nil && r.observer.Store != nil {
		r.observer.Store(event)
	}
}

// reportBadAnswer counts every call whose answer could not be used, and logs a few.
// The cause is an unreadable key, or a verdict that Go does not reach.
func (r *remote) reportBadAnswer(err error, took time.Duration) {
	r.report(sluice.StoreEvent{Took: took, Err: err})
	now := time.Now().Unix()
	last := r.badAnswerLogged.Load()
	due := now-last >= int64(badAnswerLogEvery.Seconds())
	if due && r.badAnswerLogged.CompareAndSwap(last, now) {
		r.log.Error("one client's limits follow their failure mode", "error", err)
	}
}

// countOpenBreakers tells the observer when the first breaker opens and when the
// last one closes.
func (r *remote) countOpenBreakers(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wasOpen := r.openBreakers > 0
	r.openBreakers += change
	open := r.openBreakers > 0
	if open != wasOpen && r.observer != nil && r.observer.Breaker != nil {
		r.observer.Breaker(sluice.BreakerEvent{Open: open})
	}
}

package redisstore

import (
	"time"

	"github.com/sluice/sluice"
)

// unreadableLogEvery is the least time between two log lines about unreadable keys.
const unreadableLogEvery = 10 * time.Second

// report tells the observer of a round trip, or of a call that failed without one.
func (r *remote) report(event sluice.StoreEvent) {
	if r.observer != nil && r.observer.Store != nil {
		r.observer.Store(event)
	}
}

// reportUnreadable counts every call that met an unreadable key, and logs a few.
func (r *remote) reportUnreadable(err error, took time.Duration) {
	r.report(sluice.StoreEvent{Took: took, Err: err})
	now := time.Now().Unix()
	last := r.unreadableLogged.Load()
	due := now-last >= int64(unreadableLogEvery.Seconds())
	if due && r.unreadableLogged.CompareAndSwap(last, now) {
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

package redisstore

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// unconfirmed is the knownAt of a lease whose renewal failed. It may have run out.
const unconfirmed = -1

// renewLeases runs until the store is closed. A lease outlasts two renewals that
// fail. One that Redis may have lost is restored as soon as Redis answers.
func (r *remote) renewLeases() {
	ticker := time.NewTicker(r.lease / 3)
	defer ticker.Stop()
	var retry <-chan time.Time
	var reconnects uint32
	for {
		onlySuspect := true
		select {
		case <-ticker.C:
			onlySuspect = false
		case <-r.leases.suspected:
		case <-retry:
		case <-r.running.Done():
			return
		}
		retry = nil
		// Some at a time leave room in the queue for callers.
		for ids := range slices.Chunk(r.leases.ids(onlySuspect), renewalsAtOnce) {
			if !r.renew(ids) {
				retry = time.After(probeEvery)
			}
		}
		if count := r.silentReconnects(); count != reconnects {
			reconnects = count
			r.leases.suspectLost()
		}
	}
}

// silentReconnects grows when a client given to New replaces a connection. That may
// be the only sign that the server has restarted.
func (r *remote) silentReconnects() uint32 {
	if r.ownsClient {
		return 0 // the links report theirs
	}
	stats := r.client.PoolStats()
	return stats.Misses + stats.StaleConns
}

// renewalsAtOnce is how many leases are renewed in one round trip.
const renewalsAtOnce = 8 * redisscript.MaxCalls

// renew renews or restores the leases, and reports whether all of that succeeded.
func (r *remote) renew(ids []int64) bool {
	renewals, losses := r.leases.renewals(ids)
	c := call{op: store.Adjust, began: time.Now()}
	eachAlone := func(_, _ *store.Entry) bool { return false }
	succeeded := true
	var released []store.Entry
	for _, p := range r.sendParts(c, renewals, allIndexes(renewals), eachAlone) {
		e := p.entries[0]
		knownAt := losses
		if p.err != nil {
			succeeded = false
			knownAt = unconfirmed
		}
		stillHeld := r.leases.setKnownAt(e.At, knownAt)
		if !stillHeld && e.Need > 0 {
			// Its release may have overtaken the restoring. A second one does no harm.
			released = append(released, store.Entry{Limit: e.Limit, Key: e.Key, Cost: -e.Need, At: e.At})
		}
	}
	c.began = time.Now()
	r.sendParts(c, released, allIndexes(released), eachAlone)
	return succeeded
}

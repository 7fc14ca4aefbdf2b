package redisstore

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// leases is the concurrency slots that this process holds, by the id of their
// lease. Redis frees a lease that is not renewed.
type leases struct {
	mu   sync.Mutex
	held map[int64]store.Entry
}

// hold notes the slots that a call has taken.
func (l *leases) hold(op store.Op, entries []store.Entry) {
	for i := range entries {
		e := &entries[i]
		charged := e.Cost > 0 && (e.Charged || op == store.Adjust)
		if e.Limit.Kind != algorithm.Concurrent || !charged {
			continue
		}
		l.mu.Lock()
		if l.held == nil {
			l.held = map[int64]store.Entry{}
		}
		l.held[e.At] = *e
		l.mu.Unlock()
	}
}

// release stops renewing the leases whose slots are all being given back.
func (l *leases) release(entries []store.Entry) {
	for i := range entries {
		e := &entries[i]
		if e.Limit.Kind != algorithm.Concurrent || e.Cost >= 0 {
			continue
		}
		l.mu.Lock()
		lease := l.held[e.At]
		lease.Cost += e.Cost
		if lease.Cost > 0 {
			l.held[e.At] = lease
		} else {
			delete(l.held, e.At)
		}
		l.mu.Unlock()
	}
}

// renewLeases runs until the store is closed. A lease outlasts two renewals
// that fail.
func (r *remote) renewLeases() {
	ticker := time.NewTicker(r.lease / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-r.running.Done():
			return
		}
		r.leases.mu.Lock()
		held := slices.Collect(maps.Values(r.leases.held))
		r.leases.mu.Unlock()
		// A batch at a time leaves room in the queue for callers.
		for batch := range slices.Chunk(held, redisscript.MaxCalls) {
			for i := range batch {
				batch[i].Cost = 0
			}
			_ = r.sendParts(call{op: store.Adjust, began: time.Now()}, batch, func(_, _ *store.Entry) bool { return false })
		}
	}
}

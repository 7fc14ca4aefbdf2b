package redisstore

import (
	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
)

// newBackend returns what limiters hold of r. It decides while Redis fails, and
// reports that to the store's log and observer.
func (r *remote) newBackend() *engine.Backend {
	options := engine.SharedOptions{Log: r.log, CountInstances: r.countInstances}
	if r.observer != nil && r.observer.Degraded != nil {
		options.Degraded = func(cause error) { r.observer.Degraded(sluice.DegradedEvent{Err: cause}) }
	}
	if r.observer != nil && r.observer.Backlog != nil {
		options.Backlog = func(progress engine.BacklogProgress) { r.observer.Backlog(sluice.BacklogEvent(progress)) }
	}
	return engine.NewSharedBackend(r, options)
}

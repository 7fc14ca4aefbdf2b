package redisstore

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/redisscript"
)

// probeEvery is the pause between the probes of an open breaker.
const probeEvery = 250 * time.Millisecond

// opened reports that the breaker has opened over a call for key, and probes
// the server of that key until it is well. No caller waits for a probe.
func (l *lane) opened(key string, cause error) {
	log := l.log
	if l.node != "" {
		log = log.With("node", l.node)
	}
	log.Error("Redis is unavailable: limits follow their failure mode", "error", cause)
	l.countOpen(+1)
	began := time.Now()
	l.spawn(func() {
		for {
			select {
			case <-time.After(probeEvery):
			case <-l.life.Done():
				return
			}
			if l.probe(redisscript.ProbeKey(l.prefix, redisscript.Tag(key))) {
				log.Info("Redis is available again: limits are shared", "after", time.Since(began).Round(time.Millisecond))
				l.countOpen(-1)
				l.breaker.close()
				return
			}
		}
	})
}

// probe reports whether the server could decide a call in time.
func (l *lane) probe(key string) bool {
	ctx, cancel := context.WithTimeout(l.life, l.patience())
	defer cancel()
	if l.cluster != nil {
		l.cluster.ReloadState(ctx) // a replica may have taken over
	}
	began := time.Now()
	err := l.client.Eval(ctx, redisscript.Probe, []string{key}).Err()
	took := time.Since(began)
	if err == nil && took > l.timeout {
		err = errTimeout
	}
	if l.life.Err() == nil {
		l.observer.EmitStore(observe.StoreCall{Took: took, Err: err})
	}
	return err == nil
}

// countOpen tells the observer when the first breaker opens and the last closes.
func (r *remote) countOpen(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wasOpen := r.openLanes > 0
	r.openLanes += change
	if open := r.openLanes > 0; open != wasOpen {
		r.observer.EmitBreaker(observe.Breaker{Open: open})
	}
}

package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store/redisscript"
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
	err := l.runProbe(ctx, key)
	took := time.Since(began) / 2 // it makes two round trips
	if err == nil && took > l.timeout {
		err = errTimeout
	}
	if l.life.Err() == nil {
		if l.observer != nil && l.observer.Store != nil {
			l.observer.Store(sluice.StoreEvent{Took: took, Err: err})
		}
	}
	return err == nil
}

// runProbe runs the probe in both of the ways that a decision may be sent.
func (r *remote) runProbe(ctx context.Context, keys ...string) error {
	script := redis.NewScript(redisscript.Probe)
	if err := script.Eval(ctx, r.client, keys).Err(); err != nil {
		return err
	}
	return script.Run(ctx, r.client, keys).Err()
}

// countOpen tells the observer when the first breaker opens and the last closes.
func (r *remote) countOpen(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wasOpen := r.openLanes > 0
	r.openLanes += change
	if open := r.openLanes > 0; open != wasOpen {
		if r.observer != nil && r.observer.Breaker != nil {
			r.observer.Breaker(sluice.BreakerEvent{Open: open})
		}
	}
}

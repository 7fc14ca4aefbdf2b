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

// startProbing reports that a call for key has opened the breaker, and probes
// the server of that key until it answers. No caller waits for a probe.
func (n *node) startProbing(key string, cause error) {
	log := n.log
	if n.addr != "" {
		log = log.With("node", n.addr)
	}
	log.Error("Redis is unavailable: limits follow their failure mode", "error", cause)
	n.countOpenBreakers(+1)
	began := time.Now()
	n.spawn(func() {
		for {
			select {
			case <-time.After(probeEvery):
			case <-n.running.Done():
				return
			}
			if n.probe(redisscript.ProbeKey(n.prefix, redisscript.Tag(key))) {
				log.Info("Redis is available again: limits are shared", "after", time.Since(began).Round(time.Millisecond))
				n.breaker.close()
				n.countOpenBreakers(-1)
				n.leases.suspectLost()
				if n.ownsClient {
					n.checkEviction(n.running)
				}
				return
			}
		}
	})
}

// probe reports whether the server of the key could decide a call in time.
func (n *node) probe(key string) bool {
	ctx, cancel := context.WithTimeout(n.running, 3*n.connectTimeout())
	defer cancel()
	if n.cluster != nil {
		n.cluster.ReloadState(ctx) // a replica may have taken over
	}
	began := time.Now()
	err := n.runProbe(ctx, key)
	took := time.Since(began) / 2 // it makes two round trips
	if err == nil && took > n.timeout {
		err = errTimeout
	}
	if err == nil && n.nodeFor(key) == n {
		// The old connection may be stuck, or lead to a server that was replaced.
		n.link.disconnect()
		err = n.prepare(ctx)
	}
	if n.running.Err() == nil {
		n.report(sluice.StoreEvent{Took: took, Err: err})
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

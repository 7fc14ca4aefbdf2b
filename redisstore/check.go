package redisstore

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/redisscript"
	"github.com/sluice/sluice/internal/store/redisurl"
)

// check tries the server once, at the start. It returns an error only if the
// settings are wrong. Any other failure is an outage, and opens the breaker.
func (r *remote) check(ctx context.Context, u *redisurl.URL) error {
	bounded, cancel := context.WithTimeout(ctx, 3*r.connectTimeout())
	defer cancel()
	keys := []string{redisscript.ProbeKey(r.prefix, "a")}
	if r.cluster == nil {
		// Keys of two slots detect a Cluster behind a plain URL: it refuses them.
		keys = append(keys, redisscript.ProbeKey(r.prefix, "b"))
	}
	began := time.Now()
	err := r.runProbe(bounded, keys...)
	if err == nil && r.cluster != nil {
		_, err = r.cluster.MasterForKey(bounded, keys[0])
	}
	switch {
	case err == nil:
		r.slotsKnown.Store(r.cluster != nil)
		r.prepareNodes(bounded)
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	if advice := diagnose(err, u); advice != "" {
		return fmt.Errorf("%s: %s", advice, withoutArguments(err))
	}
	if r.cluster != nil {
		// Unless the whole Cluster is down, each node's own breaker takes over.
		if _, err := r.cluster.MasterForKey(bounded, keys[0]); err == nil {
			r.slotsKnown.Store(true)
		}
	}
	err = withTLSHint(err, u)
	n := r.nodeFor(keys[0])
	if n.breaker.failed(began, err, true) {
		n.startProbing(keys[0], err)
	}
	return nil
}

// prepareNodes connects to every server. If one is down, its calls will find out.
func (r *remote) prepareNodes(ctx context.Context) {
	var checks sync.WaitGroup
	defer checks.Wait()
	checks.Go(func() { r.checkEviction(ctx) })
	if r.cluster == nil {
		_ = r.defaultNode.prepare(ctx)
		return
	}
	_ = r.cluster.ForEachMaster(ctx, func(ctx context.Context, primary *redis.Client) error {
		n, _ := r.clusterNode(primary)
		return n.prepare(ctx)
	})
}

package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// Probe implements [store.Prober]. It does not open or close a breaker.
func (r *remote) Probe(ctx context.Context) store.Health {
	ctx, cancel := context.WithTimeout(ctx, r.connectTimeout())
	defer cancel()
	err := r.runProbe(ctx, redisscript.ProbeKey(r.prefix, "a"))
	if err == nil && r.cluster != nil {
		// The script ran on one node. The others must at least answer.
		err = r.cluster.ForEachMaster(ctx, func(ctx context.Context, primary *redis.Client) error {
			return primary.Ping(ctx).Err()
		})
	}

	switch {
	case err == nil:
		return store.Well
	case !isFromServer(err):
		return store.Unreachable
	case mentions(err, "OOM "):
		return store.OutOfMemory
	case mentions(err, "READONLY "):
		return store.ReadOnly
	}
	return store.Refusing
}

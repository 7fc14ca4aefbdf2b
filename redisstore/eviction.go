package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// checkEviction warns, once, if a server may evict keys. It says nothing if the
// server will not tell: INFO is not among the commands that the store needs.
func (r *remote) checkEviction(ctx context.Context) {
	if r.cluster == nil {
		r.checkEvictionOn(ctx, r.client)
		return
	}
	_ = r.cluster.ForEachMaster(ctx, func(ctx context.Context, primary *redis.Client) error {
		r.checkEvictionOn(ctx, primary)
		return nil
	})
}

func (r *remote) checkEvictionOn(ctx context.Context, server redis.UniversalClient) {
	info := redis.NewInfoCmd(ctx, "info", "memory")
	if server.Process(ctx, info) != nil {
		return
	}
	policy := info.Item("Memory", "maxmemory_policy")
	if policy == "" || policy == "noeviction" {
		return
	}
	r.warnOfEviction.Do(func() {
		r.log.Warn("Redis may evict keys when it is full, which renews those clients' quotas unseen: set maxmemory-policy noeviction",
			"maxmemory_policy", policy)
	})
}

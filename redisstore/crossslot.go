package redisstore

import (
	"context"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/redisscript"
)

const (
	// crossSlotKeys is how many keys a check uses. Three are all but sure to
	// belong to more than one slot.
	crossSlotKeys = 3
	// crossSlotTries allows for checks that meet a slot that is moving.
	crossSlotTries = 3
	// maxTagsTried is enough to find keys of a node that has a single slot.
	maxTagsTried = 1 << 18
)

// checkCrossSlot finds out whether the node lets one run of a script use keys of
// several slots. Until it is known to, calls go in runs that declare their keys.
func (n *node) checkCrossSlot(ctx context.Context) {
	server, keys := n.findOwnKeys(ctx, crossSlotKeys*crossSlotTries)
	var err error
	for some := range slices.Chunk(keys, crossSlotKeys) {
		arguments := make([]any, len(some))
		for i, key := range some {
			arguments[i] = key
		}
		err = server.Eval(ctx, redisscript.CrossSlotProbe, nil, arguments...).Err()
		if err == nil {
			n.runsCrossSlot.Store(true)
			return
		}
	}
	if err == nil {
		return // the node has no slots
	}
	// If a run that declares its key fails too, this is an outage. The node is
	// checked again when it recovers.
	if server.Eval(ctx, redisscript.Probe, keys[:1]).Err() != nil {
		return
	}
	n.runsCrossSlot.Store(false)
	n.warnOfCrossSlot.Do(func() {
		n.log.Warn("the server refuses scripts that use keys of several slots, so cross_slot has no effect: limits are exact, and cost Redis more",
			"node", n.addr, "error", withoutArguments(err))
	})
}

// findOwnKeys returns a client of the node, and up to count probe keys that it serves.
func (n *node) findOwnKeys(ctx context.Context, count int) (server *redis.Client, keys []string) {
	for tag := 0; tag < maxTagsTried && len(keys) < count; tag++ {
		key := redisscript.ProbeKey(n.prefix, strconv.Itoa(tag))
		primary, err := n.cluster.MasterForKey(ctx, key)
		if err != nil {
			break
		}
		if primary.Options().Addr == n.addr {
			server = primary
			keys = append(keys, key)
		}
	}
	return server, keys
}

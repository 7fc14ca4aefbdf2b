package redisstore

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// heartbeatEvery is how often an instance says that it is alive.
	heartbeatEvery = time.Second
	// heartbeatsToLive is how many heartbeats an instance may miss and still count.
	heartbeatsToLive = 5
)

// heartbeatScript renews instance ARGV[1] for ARGV[2] milliseconds, and returns
// how many are alive. It keeps to the commands that decisions need, so it works
// with the same permissions.
const heartbeatScript = `
local key, id, term = KEYS[1], ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local ending = string.format('%d', now + term)
redis.call('ZADD', key, ending, id)
redis.call('PEXPIREAT', key, ending)
for _, dead in ipairs(redis.call('ZRANGEBYSCORE', key, '0', string.format('%d', now))) do
  redis.call('ZREM', key, dead)
end
return #redis.call('ZRANGE', key, '0', '-1')
`

// countInstances enters this process among the instances until the store is
// closed, and reports their number after each heartbeat that Redis answers.
func (r *remote) countInstances(report func(instances int)) {
	r.spawn(func() {
		ticker := time.NewTicker(heartbeatEvery)
		defer ticker.Stop()
		id := rand.Text()
		var counts recentCounts
		logged := 0
		for {
			alive, err := r.heartbeat(id)
			if err == nil { // an outage is logged by the calls that it fails
				instances := counts.add(alive)
				report(instances)
				if instances != logged {
					r.log.Info("counted the instances that share Redis", "instances", instances)
					logged = instances
				}
			}
			select {
			case <-ticker.C:
			case <-r.running.Done():
				return
			}
		}
	})
}

// heartbeat keeps the instance id alive, and returns how many are alive.
func (r *remote) heartbeat(id string) (int, error) {
	ctx, cancel := context.WithTimeout(r.running, r.connectTimeout())
	defer cancel()
	term := heartbeatsToLive * heartbeatEvery
	keys := []string{r.prefix + ":v1:instances"}
	return redis.NewScript(heartbeatScript).Run(ctx, r.client, keys, id, term.Milliseconds()).Int()
}

// recentCounts are the answers to the latest heartbeats.
type recentCounts []int

// add returns the highest recent count. After an outage the instances come back
// one by one, and the first must not take itself to be alone.
func (c *recentCounts) add(alive int) int {
	*c = append(*c, alive)
	if len(*c) > heartbeatsToLive {
		*c = (*c)[1:]
	}
	return slices.Max(*c)
}

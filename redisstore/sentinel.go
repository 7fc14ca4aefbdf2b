package redisstore

import (
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/redisurl"
)

// followFailovers moves the store's connection as soon as a Sentinel announces a
// new primary. The old one may go on taking writes for seconds, and lose them all.
func (r *remote) followFailovers(u *redisurl.URL, options *redis.UniversalOptions) {
	for _, addr := range u.Addrs {
		sentinelOptions := options.Simple()
		sentinelOptions.Addr = addr
		sentinelOptions.DB = 0
		sentinelOptions.Username = u.SentinelUsername
		sentinelOptions.Password = u.SentinelPassword
		r.spawn(func() { r.listenToSentinel(sentinelOptions, u.Master) })
	}
}

// listenToSentinel runs until the store is closed. go-redis subscribes again
// whenever the connection breaks.
func (r *remote) listenToSentinel(options *redis.Options, primaryName string) {
	sentinel := redis.NewSentinelClient(options)
	defer sentinel.Close()
	subscription := sentinel.Subscribe(r.running, "+switch-master")
	defer subscription.Close()
	messages := subscription.Channel()
	for {
		select {
		case message := <-messages:
			name, _, _ := strings.Cut(message.Payload, " ")
			if name == primaryName {
				r.defaultNode.link.disconnect()
				_ = r.defaultNode.link.connect(r.running) // the next call tries again
			}
		case <-r.running.Done():
			return
		}
	}
}

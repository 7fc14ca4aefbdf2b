package redisstore

import (
	"crypto/tls"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/sluice/sluice/internal/store/redisurl"
)

// clientOptions says how to reach the servers of the URL.
func clientOptions(u *redisurl.URL, timeout time.Duration) (*redis.UniversalOptions, error) {
	options := &redis.UniversalOptions{
		Addrs:            u.Addrs,
		MasterName:       u.Master,
		DB:               u.DB,
		Username:         u.Username,
		Password:         u.Password,
		SentinelUsername: u.SentinelUsername,
		SentinelPassword: u.SentinelPassword,

		// The store never repeats a call. After a failure its probe tries again.
		MaxRetries:            -1,
		DialerRetries:         1,
		ContextTimeoutEnabled: true,
		DialTimeout:           timeout,
		ReadTimeout:           timeout,
		WriteTimeout:          timeout,

		// These features would send commands that the documented ACL does not allow.
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if u.TLS {
		dial, err := newTLSDialer(u, timeout)
		if err != nil {
			return nil, err
		}
		options.Dialer = dial
		// Only the dialer's settings are used. But without these, go-redis would
		// take the plain port of a Cluster node that has both kinds.
		options.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return options, nil
}

// newClient makes the go-redis client of a store. It finds the servers, probes
// them, and follows a Cluster's redirects. It does not connect yet.
func newClient(u *redisurl.URL, options *redis.UniversalOptions) redis.UniversalClient {
	switch u.Topology {
	case redisurl.Cluster:
		return redis.NewClusterClient(options.Cluster())
	case redisurl.Sentinel:
		return redis.NewFailoverClient(options.Failover())
	}
	single := options.Simple()
	if u.Topology == redisurl.Unix {
		single.Network = "unix"
	}
	return redis.NewClient(single)
}

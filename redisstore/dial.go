package redisstore

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/sluice/sluice/internal/store/redisurl"
)

// newClient makes a client for the URL. It does not connect.
func newClient(u *redisurl.URL, timeout time.Duration) (redis.UniversalClient, error) {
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
		var err error
		if options.TLSConfig, err = tlsConfig(u); err != nil {
			return nil, err
		}
	}
	switch u.Topology {
	case redisurl.Cluster:
		return redis.NewClusterClient(options.Cluster()), nil
	case redisurl.Sentinel:
		return redis.NewFailoverClient(options.Failover()), nil
	}
	single := options.Simple()
	if u.Topology == redisurl.Unix {
		single.Network = "unix"
	}
	return redis.NewClient(single), nil
}

func tlsConfig(u *redisurl.URL) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if u.CAFile != "" {
		pem, err := os.ReadFile(u.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no certificate in PEM form", u.CAFile)
		}
	}
	if u.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(u.CertFile, u.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

package redisstore

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

// An Option changes a setting of a Store.
type Option struct{ apply func(*settings) }

type settings struct {
	prefix, secret string
	timeout, lease time.Duration
	log            *slog.Logger
	observer       *sluice.Observer

	// Open sets these.
	ownsClient bool
	crossSlot  bool

	// Only tests change these.
	clock    func() time.Time // replaces Redis's clock
	maxCalls int              // unanswered by one server; more fail at once
	linger   time.Duration    // the longest that a call waits for others to join its batch
}

// WithTimeout sets how long a call waits for Redis before its limiter's failure
// mode decides. The default is 100 ms. A call whose context is cancelled may
// still wait that long, if it spans the slots of a Cluster.
func WithTimeout(timeout time.Duration) Option {
	return Option{func(s *settings) { s.timeout = timeout }}
}

// WithPrefix sets what every key begins with, before a colon. The default is
// "sluice". Stores with different prefixes share nothing.
func WithPrefix(prefix string) Option {
	return Option{func(s *settings) { s.prefix = strings.TrimSuffix(prefix, ":") }}
}

// WithKeySecret names keys by an HMAC under the secret, not by a plain hash, so
// that whoever can read Redis cannot try out addresses to see who called. Every
// instance needs the same secret, and a new one renews every quota.
func WithKeySecret(secret string) Option {
	return Option{func(s *settings) { s.secret = secret }}
}

// WithLease sets how long the concurrency slots of a process that has died stay
// taken. A live process renews its slots every third of this time. The default
// is 15 s.
func WithLease(lease time.Duration) Option {
	return Option{func(s *settings) { s.lease = lease }}
}

// WithLogger sets where outages and unreadable keys are logged. The default is
// [slog.Default].
func WithLogger(log *slog.Logger) Option {
	return Option{func(s *settings) { s.log = log }}
}

// WithObserver reports each round trip and each change of the circuit breaker
// to observer.
func WithObserver(observer *sluice.Observer) Option {
	return Option{func(s *settings) { s.observer = observer }}
}

func newSettings(options []Option) (settings, error) {
	s := settings{prefix: "sluice", timeout: 100 * time.Millisecond, lease: 15 * time.Second}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&s)
		}
	}
	s.maxCalls = cmp.Or(s.maxCalls, 16384)
	s.linger = cmp.Or(s.linger, min(time.Millisecond, s.timeout/20))
	if s.log == nil {
		s.log = slog.Default()
	}
	switch {
	case s.prefix == "" || strings.ContainsAny(s.prefix, "{}"):
		return s, errors.New("the key prefix must not be empty or hold { or }, which Redis Cluster reads as a hash tag")
	case s.timeout < time.Millisecond:
		return s, errors.New("the store's timeout must be at least 1ms")
	case s.lease < 100*time.Millisecond || s.lease > 24*time.Hour:
		return s, errors.New("the lease must be from 100ms to 24h")
	}
	return s, nil
}

// connectTimeout bounds one step of connecting or probing, such as a TLS handshake.
// A step takes several round trips, each of which may take nearly the timeout.
func (s *settings) connectTimeout() time.Duration { return max(4*s.timeout, time.Second) }

// lateAnswerTimeout is how long the store waits for an answer that no caller waits for.
func (s *settings) lateAnswerTimeout() time.Duration { return max(2*s.timeout, 30*time.Second) }

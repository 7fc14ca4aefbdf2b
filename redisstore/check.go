package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/redisscript"
	"github.com/sluice/sluice/internal/store/redisurl"
)

// check tries the server once. It returns what only a change of settings can
// mend. For anything else it leaves the outage to the breaker.
func (r *remote) check(ctx context.Context, u *redisurl.URL) error {
	bounded, cancel := context.WithTimeout(ctx, 2*r.patience())
	defer cancel()
	keys := []string{redisscript.ProbeKey(r.prefix, "a")}
	if r.cluster == nil {
		// A node of a Cluster gives itself away by refusing keys of two slots.
		keys = append(keys, redisscript.ProbeKey(r.prefix, "b"))
	}
	began := time.Now()
	err := r.runProbe(bounded, keys...)
	if err == nil && r.cluster != nil {
		_, err = r.cluster.MasterForKey(bounded, keys[0])
	}
	switch {
	case err == nil:
		r.mapped.Store(r.cluster != nil)
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	if advice := diagnose(err, u); advice != "" {
		return fmt.Errorf("%s: %s", advice, withoutArguments(err))
	}
	if hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET); hungUp && !u.TLS {
		err = fmt.Errorf("%w (if the server wants TLS, write rediss://)", err)
	} else if hungUp {
		err = fmt.Errorf("%w (check that the server speaks TLS, and whether it wants cert_file and key_file)", err)
	} else if errors.Is(err, context.DeadlineExceeded) && u.TLS {
		err = fmt.Errorf("%w (if the server does not speak TLS, write redis://)", err)
	}
	if r.cluster != nil {
		// Unless the whole Cluster is down, each node's own breaker takes over.
		if _, unknown := r.cluster.MasterForKey(bounded, keys[0]); unknown == nil {
			r.mapped.Store(true)
		}
	}
	if l := r.laneFor(keys[0]); l.breaker.failed(began, err, true) {
		l.opened(keys[0], err)
	}
	return nil
}

// withoutArguments cuts off the arguments that Redis quotes from a command it
// does not know, since those of a login hold the password.
func withoutArguments(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return text
}

// diagnose says what to change, or nothing if err may pass by itself.
func diagnose(err error, u *redisurl.URL) string {
	var untrusted *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(err.Error(), phrase) {
				return true
			}
		}
		return false
	}
	switch {
	case errors.As(err, &untrusted):
		return "the server's certificate is not trusted; check the host name, or give its authority as ?ca_file=PATH"
	case errors.As(err, &notTLS):
		return "the server does not speak TLS; write redis:// in place of rediss://"
	case says("remote error: tls:"):
		return "the server turned down this client's certificate; give one as ?cert_file=PATH&key_file=PATH"
	case says("NOAUTH", "WRONGPASS", "invalid password", "without any password configured"):
		if says("sentinels") {
			return "the Sentinels need the right password, as ?sentinel_password=PASSWORD"
		}
		return "the user or password is wrong or missing; write it as USER:PASSWORD@ or :PASSWORD@ before the host"
	case says("NOPERM", "user executing the script", "ACL failure", "no permissions"):
		return "the user lacks a permission; docs/redis.md has the ACL line"
	case says("CROSSSLOT", "SELECT is not allowed in cluster mode"):
		return "the server is part of a Cluster; write redis+cluster://"
	case says("cluster support disabled"):
		return "the server is not part of a Cluster; write redis://"
	case says("DB index is out of range"):
		return "the server has no such database"
	case u.Topology == redisurl.Sentinel && errors.Is(err, redis.Nil):
		return fmt.Sprintf("the Sentinels know no primary named %q", u.Master)
	case says("unknown command") && u.Topology == redisurl.Sentinel:
		return "the hosts must be Sentinels, which usually listen on port 26379"
	case says("unknown command", "Unknown Redis command", "syntax error"):
		return "the server must be Redis 6.2 or later, or Valkey, with scripts enabled; for a Sentinel write redis+sentinel://"
	case says("can't parse", "invalid reply"):
		return "the server is not Redis; check the port"
	case says("DENIED"):
		return "the server is in protected mode"
	}
	return ""
}

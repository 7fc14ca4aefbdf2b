package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/redisurl"
)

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
	says := func(phrases ...string) bool { return mentions(err, phrases...) }
	switch {
	case errors.As(err, &untrusted):
		return "the server's certificate is not trusted; give the name that it has as ?server_name=NAME, or its authority as ?ca_file=PATH"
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

// withTLSHint adds a hint to a failure that looks like an outage, but is also
// what happens when only one side speaks TLS.
func withTLSHint(err error, u *redisurl.URL) error {
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case hungUp && !u.TLS:
		return fmt.Errorf("%w (if the server wants TLS, write rediss://)", err)
	case hungUp:
		return fmt.Errorf("%w (check that the server speaks TLS, and whether it wants cert_file and key_file)", err)
	case u.TLS && errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w (if the server does not speak TLS, write redis://)", err)
	}
	return err
}

// mentions reports whether the text of err holds any of the phrases.
func mentions(err error, phrases ...string) bool {
	text := err.Error()
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

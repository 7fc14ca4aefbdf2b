// Package decide answers with a decision where the gateway would forward: the
// check API, forward auth for nginx, Caddy and Traefik, and Envoy's rate limit
// service. Each door describes a request and hands it to package rules.
//
// The doors believe what their caller says of the client, so each checks its
// caller first.
package decide

import (
	"net/http"
	"net/netip"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/listenguard"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
)

const (
	// MaxBody is the largest question, in bytes.
	MaxBody = 64 << 10
	// TokenHeader carries the token where Authorization is the end client's.
	TokenHeader = "Sluice-Token"
)

// door is what the listeners have in common.
type door struct {
	enforcer *rules.Enforcer
	guard    *listenguard.Guard
	allow    []netip.Prefix
}

func newDoor(e *rules.Enforcer, cfg *config.Decide, address config.Address) *door {
	return &door{enforcer: e, guard: listenguard.Open(string(address), cfg.Token.Reveal()), allow: cfg.Allow}
}

// checkCaller returns why the caller may not ask, or nil. Credentials are the Authorization values that it sent.
func (d *door) checkCaller(peer netip.Addr, credentials ...string) *httpreply.Refusal {
	if len(d.allow) > 0 && !clientip.Contains(d.allow, peer) {
		return &httpreply.Refusal{Status: http.StatusForbidden, Code: "PEER_NOT_ALLOWED", Message: "This address is not in decide.allow."}
	}
	for _, credential := range append(credentials, "") {
		if d.guard.Authorized(credential) {
			return nil
		}
	}
	return &httpreply.Refusal{
		Status: http.StatusUnauthorized, Code: "UNAUTHORIZED",
		Message: "The token of decide.token is missing or wrong. Send it as Authorization: Bearer TOKEN, or as " + TokenHeader + ": TOKEN.",
	}
}

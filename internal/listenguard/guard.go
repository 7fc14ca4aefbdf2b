// Package listenguard decides who may use a listener that can change limits or spend
// the operator's money.
//
// A loopback port is not private: any page in the operator's browser can send
// requests to it, and can read the replies once it points a DNS name of its own
// at 127.0.0.1. So a request from another site, or for a foreign host name, is
// refused. Beyond loopback the names of a machine cannot be known, and a token
// is required instead.
package listenguard

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/httpreply"
)

// A Guard protects one listener.
type Guard struct {
	loopback bool
	// digest is nil without a token. Comparing digests hides its length too.
	digest []byte
}

// New returns the guard of a listener on addr. The token may be empty only on
// loopback. Setting is the policy section that holds it, such as "admin".
func New(setting, addr, token string) (*Guard, error) {
	g := Open(addr, token)
	if token == "" && !g.loopback {
		return nil, fmt.Errorf("the %s listener on %s can be reached from other machines: set %s.token, or listen on 127.0.0.1",
			setting, addr, setting)
	}
	return g, nil
}

// Open is New for a listener that has other ways than a token to know its callers.
func Open(addr, token string) *Guard {
	g := &Guard{loopback: Loopback(addr)}
	if token != "" {
		digest := sha256.Sum256([]byte(token))
		g.digest = digest[:]
	}
	return g
}

// Loopback reports whether a host, with or without a port, is this machine only.
func Loopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// Check returns why r may not be served, or nil. It applies every rule.
func (g *Guard) Check(r *http.Request) *httpreply.Refusal {
	if refusal := g.CheckHost(r); refusal != nil {
		return refusal
	}
	if refusal := CheckSite(r); refusal != nil {
		return refusal
	}
	if !g.Authorized(r.Header.Get("Authorization")) {
		return httpreply.Refusalf(http.StatusUnauthorized, "UNAUTHORIZED", "The token is missing or wrong. Send it as: Authorization: Bearer TOKEN")
	}
	return nil
}

// Authorized reports whether the value of an Authorization header holds the
// token, or none is needed. The time taken does not depend on the token.
func (g *Guard) Authorized(authorization string) bool {
	if g.digest == nil {
		return true
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	digest := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(digest[:], g.digest) == 1 && strings.EqualFold(scheme, "Bearer")
}

// CheckHost refuses a foreign host name on a loopback listener.
func (g *Guard) CheckHost(r *http.Request) *httpreply.Refusal {
	// Browsers always name a host; HTTP/1.0 health checkers may not.
	if !g.loopback || r.Host == "" || Loopback(r.Host) {
		return nil
	}
	return httpreply.Refusalf(http.StatusForbidden, "FOREIGN_HOST", "This listener answers only to localhost and loopback addresses. Use one as the Host.")
}

// CheckSite refuses a request that a browser sends for a page of another
// origin. Unlike [http.CrossOriginProtection], it does so for GET too.
func CheckSite(r *http.Request) *httpreply.Refusal {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return nil
	case "":
		origin := r.Header.Get("Origin")
		if origin == "" {
			return nil
		}
		if u, err := url.Parse(origin); err == nil && u.Host != "" && strings.EqualFold(u.Host, r.Host) {
			return nil
		}
	}
	return httpreply.Refusalf(http.StatusForbidden, "CROSS_SITE_REQUEST", "Requests from pages of other sites are refused.")
}

package httpdoor

import (
	"net/http"
	"net/url"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/gateway/heldbody"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/rules"
)

// Describe returns r as the rules see it.
func Describe(g *rules.Generation, r *http.Request) rules.Request {
	peer := clientip.Peer(r)
	return rules.Request{
		Door:          observe.Middleware,
		Method:        r.Method,
		Host:          r.Host,
		Path:          sentPath(r),
		Query:         r.URL.RawQuery,
		Header:        r.Header,
		Addr:          g.Resolver.Resolve(peer, r.Header),
		Peer:          peer,
		Body:          heldbody.From(r, g.Enforcer().Bodies()),
		PassedOn:      true,
		AsksForLimits: r.URL.Path == rules.WellKnownPath,
	}
}

// sentPath is the path as the next handler will see it. Of "GET x:y/z" that is
// the opaque part, which a proxy forwards as the path.
func sentPath(r *http.Request) string {
	if r.URL.Opaque != "" {
		return r.URL.Opaque
	}
	// EscapedPath forgets a %2F when the path also has a byte that needed an escape.
	if raw := r.URL.RawPath; raw != "" {
		if plain, err := url.PathUnescape(raw); err == nil && plain == r.URL.Path {
			return raw
		}
	}
	return r.URL.EscapedPath()
}

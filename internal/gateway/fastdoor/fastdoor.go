// Package fastdoor applies a policy to the gateway's requests on the fast path,
// as httpdoor does to those that come through net/http.
package fastdoor

import (
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/gateway/fastpath"
	"github.com/sluice/sluice/internal/gateway/routes"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
)

// Gateway applies the current policy, and forwards what it admits by the routes
// of the same generation, which must be a routes.Table.
// It declines a request before anything is charged.
func Gateway(e *rules.Enforcer) fastpath.Handler {
	return func(x *fastpath.Exchange) (answered bool) {
		g := e.Current()
		x.Interpret(func(name string) bool { return gateway.UsesHeader(name) || g.UsesHeader(name) })
		request := describe(g, x)
		if asksForLimits(x.Path) || g.NeedsBody(&request) {
			return false
		}
		proxy := g.Routes.(*routes.Table).OwnProxy(&request)
		if proxy == nil || !proxy.HasFastPath() {
			return false
		}
		serve(x, g.Admit(x.Context(), &request), proxy)
		return true
	}
}

func describe(g *rules.Generation, x *fastpath.Exchange) rules.Request {
	peer, _ := x.Peer()
	return rules.Request{
		Door:     observe.Gateway,
		Method:   x.Method,
		Host:     x.Host,
		Path:     x.Path,
		Query:    x.Query,
		Header:   x.RequestHeader,
		Addr:     g.Resolver.Resolve(peer, x.RequestHeader),
		Peer:     peer,
		PassedOn: true,
	}
}

func asksForLimits(path string) bool {
	if strings.Contains(path, "%") {
		path, _ = url.PathUnescape(path) // the parser has checked the escapes
	}
	return path == rules.WellKnownPath
}

// serve answers a request that has been decided, and finishes it.
func serve(x *fastpath.Exchange, a *rules.Admission, proxy *gateway.Proxy) {
	status := 0 // it stays unknown unless a whole reply is given
	defer func() { a.Finish(x.Context(), status) }()

	if a.Refusal != nil {
		a.Refuse(x)
		status = a.Refusal.Status
	} else if whole := proxy.ForwardFast(x, a); whole {
		status = httpdoor.CountedStatus(x.Context(), x.Status())
	}
}

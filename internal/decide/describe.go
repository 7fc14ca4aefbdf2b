package decide

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"strings"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/rules"
)

// describe makes a request of what a caller says. What it leaves out is GET, /
// and the caller's own address.
func describe(method, host, target, ip string, header http.Header, caller netip.Addr) (rules.Request, *httpreply.Refusal) {
	r := rules.Request{Method: strings.ToUpper(cmp.Or(method, http.MethodGet)), Host: host, Header: header, Addr: caller, Peer: caller}
	r.Path, r.Query, _ = strings.Cut(cmp.Or(target, "/"), "?")
	if !strings.HasPrefix(r.Path, "/") && r.Path != "*" {
		return r, invalid(`The path must start with "/", and have no scheme or host.`)
	}
	if ip != "" {
		var err error
		if r.Addr, err = clientip.ParseAddr(ip); err != nil {
			return r, invalid("The client's address is wrong: %v.", err)
		}
	}
	return r, nil
}

// bind takes a described request as far as its charges.
func bind(ctx context.Context, c *rules.Call, set *rules.Set, r rules.Request, mode rules.Mode) *rules.Problem {
	// The described address may itself be a trusted proxy, which names its client.
	if set.Resolver.Trusts(r.Addr) {
		r.Addr = set.Resolver.Resolve(r.Addr, r.Header)
	}
	if problem := c.Begin(ctx, set, r, mode); problem != nil {
		return problem
	}
	return c.Bind()
}

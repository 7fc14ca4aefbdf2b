package decide

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/rules"
)

type refuser func(*rules.Call, http.ResponseWriter, *rules.Problem)

// forwardAuth answers a proxy that asks before it forwards. It takes nothing
// from the query, which Caddy copies from the end client.
func (d *door) forwardAuth(refuse refuser) func(http.ResponseWriter, *http.Request, *rules.Call) {
	return func(w http.ResponseWriter, r *http.Request, c *rules.Call) {
		request, refusal := forwarded(r)
		if refusal != nil {
			refusal.Write(w)
			return
		}
		ctx := r.Context()
		defer c.Finish(ctx, 0)
		problem := bind(ctx, c, d.enforcer.Current(), request, rules.Spend)
		if problem == nil {
			c.SetPrice(rules.Price{})
			problem = c.Decide(ctx)
		}
		if problem == nil {
			problem = c.Hold(ctx)
		}
		if problem != nil {
			refuse(c, w, problem)
			return
		}
		c.SetHeaders(w.Header())
		c.Set.Identity.Forward(w.Header(), request.Peer, c.Client)
	}
}

// forwarded reads the request that a proxy describes. Where a header comes
// twice, the proxy's own is the last.
func forwarded(r *http.Request) (rules.Request, *httpreply.Refusal) {
	last := func(name string) string {
		if values := r.Header[name]; len(values) > 0 {
			return values[len(values)-1]
		}
		return ""
	}
	target, hops := last("X-Forwarded-Uri"), last(clientip.ForwardedFor)
	peer := hops[strings.LastIndexByte(hops, ',')+1:]
	if target == "" || peer == "" {
		return rules.Request{}, invalid("The proxy must send X-Forwarded-Uri and X-Forwarded-For, with X-Forwarded-Method and X-Forwarded-Host.")
	}
	return describe(cmp.Or(last("X-Forwarded-Method"), r.Method), last("X-Forwarded-Host"), target, peer, r.Header, clientip.Peer(r))
}

// refuseThroughNginx wraps a refusal in a 403, since auth_request drops the body
// and turns any other status into 500. The nginx configuration unwraps it.
func refuseThroughNginx(c *rules.Call, w http.ResponseWriter, p *rules.Problem) {
	h := w.Header()
	c.SetRefusalHeaders(h, p)
	h.Set("Sluice-Status", strconv.Itoa(p.Status))
	h.Set("Sluice-Body", string(bytes.TrimSpace(p.Body())))
	wrapped := p.Refusal
	wrapped.Status = http.StatusForbidden
	wrapped.Write(w)
}

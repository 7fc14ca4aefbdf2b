package decide

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/rules"
)

// forwardAuth answers a proxy that asks before it forwards. It takes nothing
// from the query, which Caddy copies from the end client.
func (d *door) forwardAuth(refuse func(*rules.Admission, http.ResponseWriter)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g := d.enforcer.Current()
		request, refusal := forwarded(g, r)
		if refusal != nil {
			refusal.Write(w)
			return
		}
		request.Door = observe.ForwardAuth
		request.Cost = new(rules.Cost) // its tokens are not known

		a := g.Admit(r.Context(), &request)
		defer a.Finish(r.Context(), 0)
		if a.Refusal != nil {
			refuse(a, w)
			return
		}
		a.WriteHeaders(w)
		g.Identity.Forward(w.Header(), request.Peer, a.Client)
	}
}

// forwarded reads the request that a proxy describes. Where a header comes
// twice, the proxy's own is the last.
func forwarded(g *rules.Generation, r *http.Request) (rules.Request, *httpreply.Refusal) {
	last := func(name string) string {
		if values := r.Header[name]; len(values) > 0 {
			return values[len(values)-1]
		}
		return ""
	}
	target := last("X-Forwarded-Uri")
	hops := last(clientip.ForwardedFor)
	peer := hops[strings.LastIndexByte(hops, ',')+1:]
	if target == "" || peer == "" {
		return rules.Request{}, httpreply.Invalidf("The proxy must send X-Forwarded-Uri and X-Forwarded-For, with X-Forwarded-Method and X-Forwarded-Host.")
	}
	described := description{
		method:  cmp.Or(last("X-Forwarded-Method"), r.Method),
		host:    last("X-Forwarded-Host"),
		target:  target,
		address: peer,
		header:  r.Header,
	}
	return described.request(g, clientip.Peer(r))
}

// refuseThroughNginx wraps a refusal in a 403, since auth_request drops the body
// and turns any other status into 500. The nginx configuration unwraps it.
func refuseThroughNginx(a *rules.Admission, w http.ResponseWriter) {
	h := w.Header()
	a.SetRefusalHeaders(h)
	h.Set("Sluice-Status", strconv.Itoa(a.Refusal.Status))
	h.Set("Sluice-Body", string(bytes.TrimSpace(a.Refusal.Body())))
	wrapped := *a.Refusal
	wrapped.Status = http.StatusForbidden
	wrapped.Write(w)
}

package decide

import (
	_ "embed"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/listenguard"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
)

//go:embed openapi.json
var openAPI []byte

// route is one path of the listener.
type route struct {
	method string // empty for any
	// relayed says that a proxy asks with the end client's own headers.
	relayed bool
	serve   func(http.ResponseWriter, *http.Request, *rules.Call)
}

func (d *door) routes() map[string]route {
	return map[string]route{
		"/v1/check":        {method: http.MethodPost, serve: d.check(rules.Spend)},
		"/v1/charge":       {method: http.MethodPost, serve: d.check(rules.Record)},
		"/v1/forward-auth": {relayed: true, serve: d.forwardAuth((*rules.Call).Refuse)},
		"/v1/nginx":        {relayed: true, serve: d.forwardAuth(refuseThroughNginx)},
		"/openapi.json": {method: http.MethodGet, serve: func(w http.ResponseWriter, _ *http.Request, _ *rules.Call) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(openAPI) // it fails only if the caller has left
		}},
	}
}

// Handler serves decide.listen.
func Handler(e *rules.Enforcer, cfg *config.Decide) http.Handler {
	d := newDoor(e, cfg, cfg.Listen)
	routes := d.routes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route, found := routes[r.URL.Path]
		switch refusal := d.admitHTTP(r, route.relayed); {
		case refusal != nil:
			refusal.Write(w)
		case !found:
			httpreply.WriteError(w, http.StatusNotFound, "NOT_FOUND", "There is no such route. GET /openapi.json lists them.")
		case route.method != "" && r.Method != route.method:
			w.Header().Set("Allow", route.method)
			httpreply.WriteError(w, http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "Use "+route.method+".")
		default:
			c := d.calls.Get().(*rules.Call)
			defer d.calls.Put(c)
			route.serve(w, r, c)
		}
	})
}

func (d *door) admitHTTP(r *http.Request, relayed bool) *httpreply.Refusal {
	// A relayed request has its client's Origin, and from Caddy its Host too. A
	// page of another site still cannot ask: the X-Forwarded-* headers that it
	// would need take a preflight, which nothing here grants.
	var refusal *listenguard.Refusal
	if !relayed || r.Host != r.Header.Get("X-Forwarded-Host") || namesOwnPort(r) {
		refusal = d.guard.CheckHost(r)
	}
	if refusal == nil && !relayed {
		refusal = listenguard.CheckSite(r)
	}
	if refusal != nil {
		return &httpreply.Refusal{Status: refusal.Status, Code: refusal.Code, Message: refusal.Message}
	}
	return d.admit(clientip.Peer(r), "Bearer "+r.Header.Get(TokenHeader), r.Header.Get("Authorization"))
}

// namesOwnPort reports whether Host has this listener's port, as it must when a
// page reaches the listener through a DNS name of its own.
func namesOwnPort(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	port := (&url.URL{Host: r.Host}).Port()
	return !ok || port == strconv.Itoa(local.Port) || port == "" && (local.Port == 80 || local.Port == 443)
}

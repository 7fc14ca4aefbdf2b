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
	serve   http.HandlerFunc
}

func (d *door) routes() map[string]route {
	return map[string]route{
		"/v1/check":        {method: http.MethodPost, serve: d.check(rules.Spend)},
		"/v1/charge":       {method: http.MethodPost, serve: d.check(rules.AfterTheFact)},
		"/v1/forward-auth": {relayed: true, serve: d.forwardAuth((*rules.Admission).Refuse)},
		"/v1/nginx":        {relayed: true, serve: d.forwardAuth(refuseThroughNginx)},
		"/openapi.json":    {method: http.MethodGet, serve: serveOpenAPI},
	}
}

// Handler serves decide.listen.
func Handler(e *rules.Enforcer, cfg *config.Decide) http.Handler {
	d := newDoor(e, cfg, cfg.Listen)
	mux := http.NewServeMux()
	for path, route := range d.routes() {
		mux.Handle(path, d.guarded(route))
	}
	mux.Handle("/", d.guarded(route{serve: serveNotFound}))
	return mux
}

// guarded checks the caller and the method before it serves a route. The mux
// does not check the method, since its own refusal is not JSON.
func (d *door) guarded(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if refusal := d.checkHTTPCaller(r, route.relayed); refusal != nil {
			refusal.Write(w)
			return
		}
		if route.method != "" && r.Method != route.method {
			w.Header().Set("Allow", route.method)
			httpreply.WriteError(w, http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "Use "+route.method+".")
			return
		}
		route.serve(w, r)
	}
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(openAPI) // it fails only if the caller has left
}

func serveNotFound(w http.ResponseWriter, _ *http.Request) {
	httpreply.WriteError(w, http.StatusNotFound, "NOT_FOUND", "There is no such route. GET /openapi.json lists them.")
}

func (d *door) checkHTTPCaller(r *http.Request, relayed bool) *httpreply.Refusal {
	// A relayed request has its client's Origin, and from Caddy its Host too. A
	// page of another site still cannot ask: the X-Forwarded-* headers that it
	// would need take a preflight, which nothing here grants.
	hostIsClients := relayed && r.Host == r.Header.Get("X-Forwarded-Host") && !namesOwnPort(r)
	if !hostIsClients {
		if refusal := d.guard.CheckHost(r); refusal != nil {
			return refusal
		}
	}
	if !relayed {
		if refusal := listenguard.CheckSite(r); refusal != nil {
			return refusal
		}
	}
	return d.checkCaller(clientip.Peer(r), "Bearer "+r.Header.Get(TokenHeader), r.Header.Get("Authorization"))
}

// namesOwnPort reports whether Host has this listener's port, as it must when a
// page reaches the listener through a DNS name of its own.
func namesOwnPort(r *http.Request) bool {
	local, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !known {
		return true
	}
	port := (&url.URL{Host: r.Host}).Port()
	if port == "" {
		return local.Port == 80 || local.Port == 443
	}
	return port == strconv.Itoa(local.Port)
}

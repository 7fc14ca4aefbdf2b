package admin

import (
	"net/http"
	"path"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/listenguard"
)

// access is who may use a route.
type access int

const (
	// anyone, by a link from another site too. Such a route holds no data.
	anyone access = iota
	operator
)

type route struct {
	method string
	path   string
	access access
	serve  http.HandlerFunc
}

// A router is an [http.ServeMux] that checks access, and whose errors are JSON.
type router struct {
	mux      *http.ServeMux
	guard    *listenguard.Guard
	notFound http.Handler
}

func newRouter(guard *listenguard.Guard, routes []route) *router {
	r := &router{mux: http.NewServeMux(), guard: guard}
	r.notFound = r.guarded(operator, notFound)
	r.mux.Handle("/", r.notFound)
	for _, route := range routes {
		r.add(route)
	}
	return r
}

// add serves a path by one method, and answers 405 to the others. As in any
// ServeMux, GET includes HEAD.
func (r *router) add(route route) {
	pattern := route.path
	if pattern == "/" {
		pattern = "/{$}" // the root alone
	}
	r.mux.Handle(route.method+" "+pattern, r.guarded(route.access, route.serve))
	r.mux.Handle(pattern, r.guarded(route.access, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Allow", route.method)
		httpreply.WriteError(w, http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "Use "+route.method+".")
	}))
}

// guarded returns serve behind the check for who may use it.
func (r *router) guarded(who access, serve http.HandlerFunc) http.Handler {
	check := r.guard.Check
	if who == anyone {
		check = r.guard.CheckHost
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		refusal := check(req)
		if refusal == nil {
			serve(w, req)
			return
		}
		if refusal.Status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Bearer realm="sluice admin"`)
		}
		httpreply.WriteError(w, refusal.Status, refusal.Code, refusal.Message)
	})
}

func (r *router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")

	// ServeMux would redirect a path such as //v1/usage, before any check.
	if req.URL.Path != path.Clean("/"+req.URL.Path) {
		r.notFound.ServeHTTP(w, req)
		return
	}
	r.mux.ServeHTTP(w, req)
}

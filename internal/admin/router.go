package admin

import (
	"net/http"
	"path"
	"strings"

	"github.com/sluice/sluice/internal/httpreply"
)

type route struct {
	method string
	path   string
	access access
	serve  http.HandlerFunc
}

// A router is an [http.ServeMux] that checks access, and whose errors are JSON.
type router struct {
	mux       *http.ServeMux
	operators operators
	notFound  http.Handler
}

// newRouter serves each route, and answers 405 to a path's other methods. As in
// any ServeMux, GET includes HEAD.
func newRouter(operators operators, routes []route) *router {
	r := &router{mux: http.NewServeMux(), operators: operators}
	r.notFound = r.guarded(reader, notFound)
	r.mux.Handle("/", r.notFound)

	methods := map[string][]string{}
	leastAccess := map[string]access{}
	for _, route := range routes {
		pattern := route.path
		if pattern == "/" {
			pattern = "/{$}" // the root alone
		}
		r.mux.Handle(route.method+" "+pattern, r.guarded(route.access, route.serve))
		if methods[pattern] == nil || route.access < leastAccess[pattern] {
			leastAccess[pattern] = route.access
		}
		methods[pattern] = append(methods[pattern], route.method)
	}
	for pattern, allowed := range methods {
		r.mux.Handle(pattern, r.guarded(leastAccess[pattern], func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			httpreply.WriteError(w, http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "Use "+strings.Join(allowed, " or ")+".")
		}))
	}
	return r
}

// guarded returns serve behind the check for who may use it.
func (r *router) guarded(who access, serve http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		refusal := r.operators.check(req, who)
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
	// It looks at the escaped path, so an id may hold slashes.
	if escaped := req.URL.EscapedPath(); escaped != path.Clean("/"+escaped) {
		r.notFound.ServeHTTP(w, req)
		return
	}
	r.mux.ServeHTTP(w, req)
}

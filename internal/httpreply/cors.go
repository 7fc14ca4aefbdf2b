package httpreply

import (
	"net/http"
	"strings"
)

// exposed names the headers that a page of another origin may read.
const exposed = "Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy, Sluice-Degraded"

// AllowOrigin lets a page read one of Sluice's own replies, if its origin is
// among allowed. An origin that is listed by name may send credentials; one that
// only "*" admits may not.
func AllowOrigin(h http.Header, origin string, allowed []string) bool {
	if len(allowed) == 0 {
		return false
	}
	h.Add("Vary", "Origin")
	grant := ""
	for _, a := range allowed {
		if strings.EqualFold(strings.TrimSuffix(a, "/"), origin) && a != "*" {
			grant = origin
		} else if a == "*" && grant == "" {
			grant = a
		}
	}
	if origin == "" || grant == "" {
		return false
	}
	h.Set("Access-Control-Allow-Origin", grant)
	h.Add("Access-Control-Expose-Headers", exposed)
	if grant != "*" {
		h.Set("Access-Control-Allow-Credentials", "true")
	}
	return true
}

// IsPreflight reports whether r is a browser's CORS preflight, which has no body.
func IsPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.ContentLength == 0 &&
		r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

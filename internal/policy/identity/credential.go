package identity

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/policy/config"
)

// credential returns the API key or token at one place in a request, or "".
func credential(source config.KeySource, req Request) string {
	switch source.Kind {
	case config.SourceBearer:
		if scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(token)
		}
	case config.PartHeader:
		if values := req.Header[source.Name]; len(values) > 0 {
			return strings.TrimSpace(values[0])
		}
	case config.PartQuery:
		query, _ := url.ParseQuery(req.RawQuery) // what does parse is used
		return query.Get(source.Name)
	case config.PartCookie:
		if cookie, err := (&http.Request{Header: req.Header}).Cookie(source.Name); err == nil {
			return cookie.Value
		}
	default:
	}
	return ""
}

// StripCredentials removes the caller's key from every place where the policy looks for one.
func (r *Resolver) StripCredentials(req *http.Request) {
	for _, source := range r.config.APIKeyFrom {
		switch source.Kind {
		case config.SourceBearer:
			req.Header.Del("Authorization")
		case config.PartQuery:
			req.URL.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(req.URL.RawQuery, "&"), func(field string) bool {
				query, _ := url.ParseQuery(field)
				return query.Has(source.Name)
			}), "&")
		case config.PartCookie:
			req.Header.Del("Cookie")
		default:
			req.Header.Del(source.Name)
		}
	}
}

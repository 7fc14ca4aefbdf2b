package outbound

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

type digest = [sha256.Size]byte

// isCredential reports whether a header or query parameter says who is calling.
func isCredential(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	switch name {
	case "authorization", "proxy-authorization", "cookie", "key", "token", "openai-organization", "openai-project":
		return true
	}
	suffixes := [...]string{
		"api-key", "apikey", "access-key", "subscription-key",
		"access-token", "auth-token", "api-token", "private-token", "secret",
	}
	for _, suffix := range suffixes {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return false
}

// accountKey digests the host and credentials of a request. Cookies are left
// out: they change from call to call.
func accountKey(req *http.Request) digest {
	text := fmt.Appendf(nil, "%q%q", req.URL.Host, req.URL.User)
	for _, fields := range [...]map[string][]string{req.Header, req.URL.Query()} {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if name != "Cookie" && isCredential(name) {
				text = fmt.Appendf(text, "%q%q", name, fields[name])
			}
		}
	}
	return sha256.Sum256(text)
}

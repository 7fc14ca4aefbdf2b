package identity

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/policy/config"
)

// Forward makes h say of the client only what is true. It removes the headers of clients.forward, and those of
// clients.headers unless the peer is that proxy, and then sets the former.
func (r *Resolver) Forward(h http.Header, peer netip.Addr, c Client) {
	if proxy := r.config.Headers; proxy != nil && !r.isProxy(peer) {
		for _, name := range []config.HeaderName{proxy.ID, proxy.User, proxy.Tenant, proxy.Plan, proxy.BillingDay} {
			replace(h, name, "")
		}
	}
	names := &r.config.Forward
	replace(h, names.ID, c.ID)
	replace(h, names.User, c.User)
	replace(h, names.Tenant, c.Tenant)
	replace(h, names.Plan, c.Plan)
}

func replace(h http.Header, header config.HeaderName, value string) {
	name := string(header)
	if name == "" {
		return
	}
	// CGI and WSGI servers read an underscore as a hyphen.
	hyphenated := strings.ReplaceAll(name, "_", "-")
	for sent := range h {
		if len(sent) == len(name) && strings.EqualFold(strings.ReplaceAll(sent, "_", "-"), hyphenated) {
			delete(h, sent)
		}
	}
	if value == "" || !config.IsName(value) {
		return
	}
	h[name] = []string{value}
	// A proxy drops the headers that Connection names.
	if connection := h["Connection"]; connection != nil {
		options := slices.DeleteFunc(strings.Split(strings.Join(connection, ","), ","), func(option string) bool {
			return strings.EqualFold(strings.TrimSpace(option), name)
		})
		h["Connection"] = []string{strings.Join(options, ",")}
	}
}

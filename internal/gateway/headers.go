package gateway

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/clientip"
)

// setForwarded tells the upstream who is asking. What a client says of that is
// dropped; a trusted proxy's word is kept.
func setForwarded(out http.Header, in *http.Request, resolver *clientip.Resolver) {
	peer := clientip.Peer(in)
	trusted := resolver != nil && resolver.Trusts(peer)
	for name := range out {
		// Many servers read X_Real_IP as X-Real-IP, and proxies pass it on unexamined.
		if describesClient(name) && (!trusted || strings.Contains(name, "_")) {
			delete(out, name)
		}
	}
	if resolver == nil {
		return
	}

	address := peer.String()
	values := []string{address, address, in.Host, "http"} // one allocation for the four
	if in.TLS != nil {
		values[3] = "https"
	}
	if trusted {
		// The chain starts at the client: all to the left of it is the client's own invention.
		if client := resolver.Resolve(peer, in.Header); client != peer {
			values[0], values[1] = client.String()+", "+address, client.String()
		}
		if host := in.Header.Get("X-Forwarded-Host"); host != "" {
			values[2] = host
		}
		if scheme := in.Header.Get("X-Forwarded-Proto"); scheme != "" {
			values[3] = scheme
		}
	} else if resolver.Header != "" {
		out.Del(resolver.Header)
	}
	for i, name := range [...]string{"X-Forwarded-For", "X-Real-Ip", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		out[name] = values[i : i+1 : i+1]
	}
}

func describesClient(canonicalName string) bool {
	if !strings.HasPrefix(canonicalName, "X") {
		return false
	}
	name := http.CanonicalHeaderKey(strings.ReplaceAll(canonicalName, "_", "-"))
	return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip"
}

// refuseTunnel withdraws an offer to switch to HTTP/2. If the upstream took it,
// every later request on the connection would pass uncounted.
func refuseTunnel(out http.Header) {
	offers := out["Upgrade"]
	if httpguts.HeaderValuesContainsToken(offers, "h2c") || httpguts.HeaderValuesContainsToken(offers, "h2") {
		delete(out, "Upgrade")
		delete(out, "Connection")
	}
}

// DropHopHeaders removes the headers that Connection names, and their names.
// Call it before anything adds headers for the upstream, or a client could have
// those removed by naming them.
func DropHopHeaders(h http.Header) {
	lines := h["Connection"]
	if len(lines) == 0 || len(lines) == 1 && strings.EqualFold(lines[0], "keep-alive") {
		return
	}
	delete(h, "Connection")
	for name := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		switch name = http.CanonicalHeaderKey(strings.TrimSpace(name)); name {
		case "Upgrade", "Te": // the proxy has yet to read these
			h.Add("Connection", name)
		default:
			delete(h, name)
		}
	}
}

func isPrintableASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}

// unguessed keeps net/http from guessing a Content-Type where the upstream gave
// none. It acts as the reply starts, since ReverseProxy clears the headers after a 1xx.
type unguessed struct{ http.ResponseWriter }

func (w unguessed) WriteHeader(status int) {
	if h := w.Header(); h["Content-Type"] == nil {
		h["Content-Type"] = nil
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w unguessed) Unwrap() http.ResponseWriter { return w.ResponseWriter }

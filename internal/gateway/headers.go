package gateway

import (
	"cmp"
	"net/http"
	"net/netip"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/clientip"
)

// An origin is how a request reached the gateway.
type origin struct {
	peer   netip.Addr
	host   string
	tls    bool
	header http.Header // as it was sent
}

// setForwarded tells the upstream who is asking. What a client says of that is
// dropped; a trusted proxy's word is kept.
func setForwarded(out http.Header, from origin, resolver *clientip.Resolver) {
	trusted := resolver != nil && resolver.Trusts(from.peer)
	for name := range out {
		// Many servers read X_Real_IP as X-Real-IP, and proxies pass it on unexamined.
		if describesClient(name) && (!trusted || strings.Contains(name, "_")) {
			delete(out, name)
		}
	}
	if resolver == nil {
		return
	}

	client := from.peer.String()
	chain := client
	host := from.host
	scheme := "http"
	if from.tls {
		scheme = "https"
	}
	if trusted {
		// The chain starts at the client: all to the left of it is the client's own invention.
		if address := resolver.Resolve(from.peer, from.header); address != from.peer {
			client = address.String()
			chain = client + ", " + chain
		}
		host = cmp.Or(from.header.Get("X-Forwarded-Host"), host)
		scheme = cmp.Or(from.header.Get("X-Forwarded-Proto"), scheme)
	} else if resolver.Header != "" {
		out.Del(resolver.Header)
	}

	values := []string{chain, client, host, scheme} // one allocation for the four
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
	onlyKeepAlive := len(lines) == 1 && strings.EqualFold(lines[0], "keep-alive")
	if len(lines) == 0 || onlyKeepAlive {
		return
	}
	delete(h, "Connection")
	for name := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		name = http.CanonicalHeaderKey(strings.TrimSpace(name))
		switch name {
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

// A replyWriter completes a reply's headers. It acts as the reply starts, since
// ReverseProxy clears the headers after a 1xx.
type replyWriter struct {
	http.ResponseWriter
	upload *upload // nil for a request without a body
}

func (w replyWriter) WriteHeader(status int) {
	h := w.Header()
	if h["Content-Type"] == nil {
		h["Content-Type"] = nil // keeps net/http from guessing one
	}
	// After anything but a success, nobody will take the rest of the body.
	if status >= http.StatusMultipleChoices && w.upload != nil && w.upload.spoilsConnection() {
		h.Set("Connection", "close")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

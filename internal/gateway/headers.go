package gateway

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/gateway/http1"
)

// An origin is how a request reached the gateway.
type origin struct {
	peer     netip.Addr
	peerText string
	host     string
	tls      bool
	header   http.Header // as it was sent
}

// forwarded tells the upstream who is asking. What a client says of that is
// dropped; a trusted proxy's word is kept.
type forwarded struct {
	fields  [4]http1.Field
	trusted bool
	// addressHeader is where a trusted proxy puts the client's address.
	addressHeader string
}

func forwardedFor(from origin, resolver *clientip.Resolver) forwarded {
	client := from.peerText
	chain := client
	host := from.host
	scheme := "http"
	if from.tls {
		scheme = "https"
	}
	trusted := resolver.Trusts(from.peer)
	if trusted {
		// The chain starts at the client: all to the left of it is the client's own invention.
		if address := resolver.Resolve(from.peer, from.header); address != from.peer {
			client = address.String()
			chain = client + ", " + chain
		}
		host = cmp.Or(from.header.Get("X-Forwarded-Host"), host)
		scheme = cmp.Or(from.header.Get("X-Forwarded-Proto"), scheme)
	}
	return forwarded{
		fields: [...]http1.Field{
			{Name: "X-Forwarded-For", Value: chain},
			{Name: "X-Real-Ip", Value: client},
			{Name: "X-Forwarded-Host", Value: host},
			{Name: "X-Forwarded-Proto", Value: scheme},
		},
		trusted:       trusted,
		addressHeader: resolver.Header,
	}
}

// replaces reports whether a request's header of this canonical name must be dropped.
func (f *forwarded) replaces(name string) bool {
	if !f.trusted {
		return describesClient(name) || name == f.addressHeader
	}
	isSet := slices.ContainsFunc(f.fields[:], func(field http1.Field) bool { return field.Name == name })
	// Many servers read X_Real_IP as X-Real-IP, and proxies pass it on unexamined.
	return isSet || describesClient(name) && strings.Contains(name, "_")
}

// setForwarded applies forwardedFor to out. With no resolver it only drops.
func setForwarded(out http.Header, from origin, resolver *clientip.Resolver) {
	var f forwarded
	if resolver != nil {
		f = forwardedFor(from, resolver)
	}
	for name := range out {
		if f.replaces(name) {
			delete(out, name)
		}
	}
	if resolver != nil {
		addFields(out, f.fields[:])
	}
}

func describesClient(canonicalName string) bool {
	if !strings.HasPrefix(canonicalName, "X") {
		return false
	}
	name := canonicalName
	if strings.Contains(name, "_") {
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	}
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
	isLast bool    // the connection ends after this reply
}

func (w replyWriter) WriteHeader(status int) {
	h := w.Header()
	if h["Content-Type"] == nil {
		h["Content-Type"] = nil // keeps net/http from guessing one
	}
	if w.isLast && status >= http.StatusOK {
		h.Set("Connection", "close")
	}
	// After anything but a success, nobody will take the rest of the body.
	if status >= http.StatusMultipleChoices && w.upload != nil && w.upload.spoilsConnection() {
		h.Set("Connection", "close")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

package clientip

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
)

// ForwardedFor is the header read by default.
const ForwardedFor = "X-Forwarded-For"

// cloudFrontViewer always ends in a port, and has no brackets around IPv6.
const cloudFrontViewer = "CloudFront-Viewer-Address"

// Resolver finds client addresses. The zero value trusts nobody. It must not be
// copied after use.
type Resolver struct {
	Trusted []netip.Prefix
	// Header is where trusted proxies put the client; empty means ForwardedFor.
	// It is a list of addresses, or of for= parameters if it is Forwarded.
	Header string
	// Logger gets one warning about a proxy that is not trusted, and one about an
	// address that cannot be read. nil means slog.Default.
	Logger *slog.Logger

	warnedUntrusted  atomic.Bool
	warnedUnreadable atomic.Bool
}

// Peer is the address that r came from, or the zero Addr if it has none.
func Peer(r *http.Request) netip.Addr {
	addr, _ := ParseAddr(r.RemoteAddr)
	return addr
}

// Addr is the address of r's client.
func (res *Resolver) Addr(r *http.Request) netip.Addr {
	return res.Resolve(Peer(r), r.Header)
}

// Trusts reports whether peer is a trusted proxy. A peer with no address is on
// this machine, and is trusted when loopback is.
func (res *Resolver) Trusts(peer netip.Addr) bool {
	if !peer.IsValid() {
		peer = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return Contains(res.Trusted, peer)
}

// Resolve is the client's address, given the peer and the headers that it sent.
// It reads the header from the right, since a client writes the left of it.
func (res *Resolver) Resolve(peer netip.Addr, h http.Header) netip.Addr {
	lines := h[ForwardedFor]
	if res.Header != "" {
		lines = h.Values(res.Header)
	}
	if len(lines) == 0 {
		return peer
	}
	if !res.Trusts(peer) {
		res.warnUntrusted(peer)
		return peer
	}
	client := peer
	for i := len(lines) - 1; i >= 0; i-- {
		rest := lines[i]
		for rest != "" {
			var hop string
			rest, hop = cutLastHop(rest)
			if hop == "" {
				continue
			}
			addr, ok := res.parseHop(hop)
			if !ok {
				res.warnUnreadable(client)
				return client // nothing left of a broken hop can be believed
			}
			client = addr
			if !Contains(res.Trusted, client) {
				return client
			}
		}
	}
	return client
}

func cutLastHop(list string) (rest, hop string) {
	comma := strings.LastIndexByte(list, ',')
	return list[:max(comma, 0)], strings.TrimSpace(list[comma+1:])
}

func (res *Resolver) parseHop(hop string) (netip.Addr, bool) {
	// A port of up to four digits could pass for the end of a shortened address.
	if strings.EqualFold(res.Header, cloudFrontViewer) {
		if addr, ok := parseBeforePort(hop); ok {
			return addr, true
		}
	}
	addr, err := ParseAddr(hopAddress(hop))
	return addr, err == nil
}

// hopAddress is the for= parameter of a Forwarded element, or else the hop itself.
func hopAddress(hop string) string {
	for pair := range strings.SplitSeq(hop, ";") {
		name, value, ok := strings.Cut(pair, "=")
		if ok && strings.EqualFold(strings.TrimSpace(name), "for") {
			return value
		}
	}
	return hop
}

func (res *Resolver) warnUntrusted(peer netip.Addr) {
	// Anyone on the internet can send the header, so only a neighbour is worth a warning.
	isNeighbour := !peer.IsValid() || peer.IsPrivate() || peer.IsLoopback()
	if isNeighbour {
		res.warnOnce(&res.warnedUntrusted, peer,
			"ignoring a client address from a peer that is not a trusted proxy; if it is your load balancer, trust it, or all of its clients share one limit")
	}
}

// warnUnreadable does not quote the value: the wrong header could hold a secret.
func (res *Resolver) warnUnreadable(proxy netip.Addr) {
	res.warnOnce(&res.warnedUnreadable, proxy,
		"a trusted proxy sent a client address that cannot be read, so such requests share the proxy's own limit; have it write one such as 203.0.113.7")
}

func (res *Resolver) warnOnce(warned *atomic.Bool, peer netip.Addr, message string) {
	if warned.Load() || warned.Swap(true) {
		return
	}
	cmp.Or(res.Logger, slog.Default()).Warn(message, "peer", peer.String(), "header", cmp.Or(res.Header, ForwardedFor))
}

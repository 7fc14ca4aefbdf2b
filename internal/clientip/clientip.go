// Package clientip finds the address of the client behind a request, believing
// only proxies that it was told to trust.
package clientip

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
)

// ForwardedFor is the header read by default.
const ForwardedFor = "X-Forwarded-For"

// ParseAddr reads an address as peers and proxies write it. The port, brackets
// and zone are dropped, and mapped IPv4 is unmapped.
func ParseAddr(text string) (netip.Addr, error) {
	host := strings.Trim(text, " \t\"")
	// Most addresses are bare IPv4, for which SplitHostPort would allocate an error.
	if strings.ContainsAny(host, ":[") {
		if name, port, err := net.SplitHostPort(host); err == nil && strings.Trim(port, "0123456789") == "" {
			host = name
		} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
			host = host[1 : len(host)-1]
		}
	}
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%.60q is not an IP address: write one such as 203.0.113.7 or 2001:db8::1", text)
	}
	return Canonical(addr), nil
}

// Canonical is addr in the form that ranges and keys use: no zone, and mapped IPv4 unmapped.
func Canonical(addr netip.Addr) netip.Addr { return addr.WithZone("").Unmap() }

// ParsePrefix reads a range, or a bare address as the range of itself.
func ParsePrefix(text string) (netip.Prefix, error) {
	if addr, err := ParseAddr(text); err == nil && !strings.Contains(text, "/") {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%.60q is not an address or a range: write one such as 10.0.0.1 or 10.0.0.0/8", text)
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

// Contains reports whether any of the ranges holds addr.
func Contains(ranges []netip.Prefix, addr netip.Addr) bool {
	for _, r := range ranges {
		if r.Contains(addr) {
			return true
		}
	}
	return false
}

// Key names the client at addr. One subscriber commonly holds a whole IPv6 /64,
// so that is one client. Peers with no address, as on a Unix socket, are one too.
func Key(addr netip.Addr) string {
	var space [64]byte
	return string(AppendKey(space[:0], addr))
}

// AppendKey appends Key(addr) to b.
func AppendKey(b []byte, addr netip.Addr) []byte {
	switch addr = addr.Unmap(); {
	case addr.Is4():
		return addr.AppendTo(b)
	case addr.Is6():
		return netip.PrefixFrom(addr, 64).Masked().AppendTo(b)
	}
	return append(b, "unknown"...)
}

const keyTag = "ip:"

// TaggedKey is Key for a limiter that has other keys too; see OtherKey.
func TaggedKey(addr netip.Addr) string {
	var space [64]byte
	return string(AppendKey(append(space[:0], keyTag...), addr))
}

// OtherKey escapes a key that could pose as a TaggedKey.
func OtherKey(key string) string {
	if strings.HasPrefix(key, keyTag) || strings.HasPrefix(key, `\`) {
		return `\` + key
	}
	return key
}

// Resolver finds client addresses. The zero value trusts nobody. It must not be
// copied after use.
type Resolver struct {
	Trusted []netip.Prefix
	// Header is where trusted proxies put the client; empty means ForwardedFor.
	// It is a list of addresses, or of for= parameters if it is Forwarded.
	Header string
	// Logger gets the one warning about a proxy that is not trusted; nil means slog.Default.
	Logger *slog.Logger

	warned atomic.Bool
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
	name, lines := ForwardedFor, h[ForwardedFor]
	if res.Header != "" {
		name, lines = res.Header, h.Values(res.Header)
	}
	if len(lines) == 0 {
		return peer
	}
	if !res.Trusts(peer) {
		res.warn(peer, name)
		return peer
	}
	client := peer
	for i := len(lines) - 1; i >= 0; i-- {
		for rest := lines[i]; rest != ""; {
			comma := strings.LastIndexByte(rest, ',')
			hop := strings.TrimSpace(rest[comma+1:])
			rest = rest[:max(comma, 0)]
			if hop == "" {
				continue
			}
			addr, err := ParseAddr(hopAddress(hop))
			if err != nil {
				return client // nothing left of a broken hop can be believed
			}
			if client = addr; !Contains(res.Trusted, addr) {
				return client
			}
		}
	}
	return client
}

// hopAddress is the for= parameter of a Forwarded element, or else the hop itself.
func hopAddress(hop string) string {
	for pair := range strings.SplitSeq(hop, ";") {
		if name, value, ok := strings.Cut(pair, "="); ok && strings.EqualFold(strings.TrimSpace(name), "for") {
			return value
		}
	}
	return hop
}

func (res *Resolver) warn(peer netip.Addr, header string) {
	if res.warned.Load() || peer.IsValid() && !peer.IsPrivate() && !peer.IsLoopback() || res.warned.Swap(true) {
		return
	}
	logger := res.Logger
	if logger == nil {
		logger = slog.Default()
	}
	logger.Warn("ignoring a client address from a peer that is not a trusted proxy; if it is your load balancer, trust it, or all of its clients share one limit",
		"peer", peer.String(), "header", header)
}

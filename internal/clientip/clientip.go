// Package clientip finds the address of the client behind a request, believing
// only proxies that it was told to trust.
package clientip

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// ParseAddr reads an address as peers and proxies write it. The port, brackets
// and zone are dropped, and mapped IPv4 is unmapped.
func ParseAddr(text string) (netip.Addr, error) {
	addr, err := parseStandard(text)
	if err == nil {
		return addr, nil
	}
	// Some proxies write IPv6 with a port and no brackets.
	if addr, ok := parseBeforePort(text); ok {
		return addr, nil
	}
	return netip.Addr{}, err
}

// parseBeforePort takes whatever follows the last colon for a port.
func parseBeforePort(text string) (netip.Addr, bool) {
	text = strings.Trim(text, " \t\"")
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 {
		return netip.Addr{}, false
	}
	if _, err := strconv.ParseUint(text[colon+1:], 10, 16); err != nil {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(text[:colon])
	return Canonical(addr), err == nil
}

// parseStandard accepts a port after IPv6 only if the address is in brackets.
func parseStandard(text string) (netip.Addr, error) {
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
	if addr, err := parseStandard(text); err == nil && !strings.Contains(text, "/") {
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

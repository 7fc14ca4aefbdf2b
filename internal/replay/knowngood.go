package replay

import (
	"bufio"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/internal/clientip"
)

// KnownGood is the clients whom no limit should have refused.
type KnownGood struct {
	ids     map[string]bool
	ranges  map[netip.Prefix]bool
	lengths []int // of the ranges, each once
}

// ReadKnownGood reads addresses, ranges and client ids, one a line. A # starts a comment.
func ReadKnownGood(name string, r io.Reader) (*KnownGood, error) {
	g := &KnownGood{ids: map[string]bool{}, ranges: map[netip.Prefix]bool{}}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	for number := 1; lines.Scan(); number++ {
		for entry := range strings.SplitSeq(lines.Text(), "\r") {
			if err := g.add(entry); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, number, err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("cannot read %s as one address or id a line: %w", name, err)
	}
	if len(g.ids)+len(g.ranges) == 0 {
		return nil, fmt.Errorf("%s lists no client; write one address, range or id a line", name)
	}
	return g, nil
}

func (g *KnownGood) add(entry string) error {
	entry, _, _ = strings.Cut(strings.ReplaceAll(" "+entry, "\t", " "), " #")
	if entry = strings.Trim(strings.TrimSpace(entry), `",`); entry == "" {
		return nil
	}
	prefix, err := clientip.ParsePrefix(entry)
	if addr, addrErr := clientip.ParseAddr(entry); addrErr == nil {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	switch {
	case err == nil:
		g.ranges[prefix.Masked()] = true
		if !slices.Contains(g.lengths, prefix.Bits()) {
			g.lengths = append(g.lengths, prefix.Bits())
		}
	case strings.Count(entry, ".") >= 3 && strings.Trim(entry, "0123456789./*,;- ") == "":
		return fmt.Errorf("%q is not an address or a range; write one a line, such as 192.0.2.7 or 192.0.2.0/24", entry)
	default:
		g.ids[entry] = true
	}
	return nil
}

func (g *KnownGood) has(id string, addr netip.Addr) bool {
	return g.ids[id] || slices.ContainsFunc(g.lengths, func(bits int) bool {
		prefix, err := addr.Prefix(bits)
		return err == nil && g.ranges[prefix]
	})
}

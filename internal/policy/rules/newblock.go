package rules

import (
	"crypto/sha256"
	"net/http"
	"net/netip"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/controls"
)

const (
	// ipv6ClientBits is the network by which an IPv6 client is counted.
	ipv6ClientBits = 64
	// A range must be at least this narrow, so that a slip cannot block everybody.
	widestRange = 4
)

// DraftBlock checks a block of a client, a tenant, or an address or range.
func (g *Generation) DraftBlock(client, tenant, address string) (*Draft, *httpreply.Refusal) {
	given := 0
	for _, name := range []string{client, tenant, address} {
		if name != "" {
			given++
		}
		if !config.IsName(name) {
			return nil, httpreply.Invalidf("A name must be one line of at most %d bytes.", config.MaxName)
		}
	}
	if given != 1 {
		return nil, httpreply.Invalidf(`A block needs exactly one of "client", "tenant" and "address".`)
	}

	draft := &Draft{Control: controls.Control{Kind: controls.Block, Client: client, Tenant: tenant}}
	var refusal *httpreply.Refusal
	switch {
	case client != "":
		refusal = g.checkBlockedClient(client)
	case tenant != "":
		refusal = g.checkBlockedTenant(tenant)
	default:
		refusal = g.setBlockedRange(draft, address)
	}
	if refusal != nil {
		return nil, refusal
	}
	return draft, nil
}

func (g *Generation) checkBlockedClient(id string) *httpreply.Refusal {
	if refusal := g.RefuseAPIKey(id); refusal != nil {
		return refusal
	}
	return g.checkKnown(id)
}

// RefuseAPIKey refuses an API key that was pasted where an id belongs. Taken as
// an id it would match nothing, and be written down.
func (g *Generation) RefuseAPIKey(id string) *httpreply.Refusal {
	account := g.Policy.Clients.Listed[sha256.Sum256([]byte(id))]
	if account != nil && account.ID != id {
		return httpreply.Invalidf("That is an API key. Name its client instead: %q.", account.ID)
	}
	return nil
}

func (g *Generation) checkBlockedTenant(tenant string) *httpreply.Refusal {
	if refusal := g.RefuseAPIKey(tenant); refusal != nil {
		return refusal
	}
	if g.onlyListedClients() && g.accounts()[accountName{config.PartTenant, tenant}] == nil {
		return httpreply.Refusalf(http.StatusNotFound, "UNKNOWN_TENANT", "No client in the policy has the tenant %.80q. Check the name.", tenant)
	}
	return nil
}

func (g *Generation) setBlockedRange(draft *Draft, address string) *httpreply.Refusal {
	blocked, err := clientip.ParsePrefix(address)
	if err != nil {
		return httpreply.Invalidf("%v.", err)
	}
	if blocked.Addr().Is6() && blocked.Bits() > ipv6ClientBits {
		blocked = netip.PrefixFrom(blocked.Addr(), ipv6ClientBits).Masked()
		draft.remark("An IPv6 client can use any address of its network, so the block is for %s.", blocked)
	}
	if blocked.Bits() < widestRange {
		return httpreply.Invalidf("%s is every address, or most that are in use. Write a narrower range, such as 203.0.113.0/24.", blocked)
	}
	for _, proxy := range g.Policy.TrustedProxies {
		if proxy.Overlaps(blocked) {
			return httpreply.Invalidf("%s overlaps the trusted proxy %s, through which other clients come. Block the client's own address.", blocked, proxy)
		}
	}
	draft.Address = blocked.String()
	return nil
}

package rules

import (
	"net/netip"
	"slices"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/identity"
)

// addressOverrides are the entries of a rule's overrides that name an address or a range.
type addressOverrides struct {
	tiers map[netip.Prefix]*Tier
	// lengths are those of the prefixes in tiers, the longest first.
	lengths []int
}

// indexAddressOverrides leaves out a listed client whose id looks like an address.
func (r *Rule) indexAddressOverrides() {
	byName := map[string]netip.Prefix{}
	for name := range r.overrides {
		if prefix, err := clientip.ParsePrefix(name); err == nil {
			byName[name] = prefix
		}
	}
	if len(byName) == 0 {
		return
	}
	for _, account := range r.policy.Clients.Listed {
		delete(byName, account.ID)
	}

	index := &r.byAddress
	index.tiers = map[netip.Prefix]*Tier{}
	winners := map[netip.Prefix]string{}
	for name, prefix := range byName {
		if prefix.Addr().Is6() && prefix.Bits() > ipv6ClientBits {
			prefix = netip.PrefixFrom(prefix.Addr(), ipv6ClientBits)
		}
		prefix = prefix.Masked()
		// Two names may mean one network, and every instance must pick the same.
		if winner, taken := winners[prefix]; taken && winner < name {
			continue
		}
		winners[prefix] = name
		index.tiers[prefix] = r.overrides[name]
		index.lengths = append(index.lengths, prefix.Bits())
	}
	slices.Sort(index.lengths)
	index.lengths = slices.Compact(index.lengths)
	slices.Reverse(index.lengths)
}

// find returns the tier of the narrowest range that holds addr, or nil.
func (o *addressOverrides) find(addr netip.Addr) *Tier {
	for _, length := range o.lengths {
		prefix, _ := addr.Unmap().Prefix(length) // an error gives a prefix that is in no table
		if tier := o.tiers[prefix]; tier != nil {
			return tier
		}
	}
	return nil
}

// overrideFor returns the most particular entry of the policy's overrides that
// names the caller, or nil. Only a client's id applies under any key.
func (r *Rule) overrideFor(client identity.Client, addr netip.Addr) *Tier {
	if len(r.overrides) == 0 {
		return nil
	}
	if tier := r.overrides[client.ID]; tier != nil && client.ID != "" {
		return tier
	}
	if tier := r.overrides[client.User]; tier != nil && client.User != "" && r.countsBy(config.PartUser) {
		return tier
	}
	if tier := r.overrides[client.Tenant]; tier != nil && client.Tenant != "" && r.countsBy(config.PartTenant) {
		return tier
	}
	if !client.Known() || r.countsBy(config.PartIP) {
		return r.byAddress.find(addr)
	}
	return nil
}

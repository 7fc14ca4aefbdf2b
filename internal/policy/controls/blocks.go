package controls

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gaissmai/bart"
)

// Blocks says who is turned away.
type Blocks struct {
	clients, tenants index[blockList]
	// ranges is nil while there are none. A change copies only one path through it.
	ranges atomic.Pointer[bart.Table[*blockList]]
}

// A blockList is the blocks of one client, tenant or range.
type blockList struct {
	controls []*Control
}

// holds reports whether any of the blocks is in force. A nil list has none.
func (l *blockList) holds() bool {
	if l == nil {
		return false
	}
	now := time.Now()
	return slices.ContainsFunc(l.controls, func(c *Control) bool { return c.InForce(now) })
}

// edited returns a changed copy of the list, or nil if that is empty.
func (l *blockList) edited(change edit) *blockList {
	var controls []*Control
	if l != nil {
		controls = l.controls
	}
	controls = change(controls)
	if len(controls) == 0 {
		return nil
	}
	return &blockList{controls}
}

// BlocksClient reports whether a client or its tenant is blocked. Either may be empty.
func (b *Blocks) BlocksClient(id, tenant string) bool {
	if id != "" && b.clients.find(id).holds() {
		return true
	}
	return tenant != "" && b.tenants.find(tenant).holds()
}

// BlocksAddress reports whether addr is in a blocked range.
func (b *Blocks) BlocksAddress(addr netip.Addr) bool {
	ranges := b.ranges.Load()
	return ranges != nil && ranges.Contains(addr) && anyRangeHolds(ranges, addr)
}

// anyRangeHolds looks at every range around addr, since a narrow one may have
// ended while a wider one holds.
func anyRangeHolds(ranges *bart.Table[*blockList], addr netip.Addr) bool {
	for _, list := range ranges.Supernets(netip.PrefixFrom(addr, addr.BitLen())) {
		if list.holds() {
			return true
		}
	}
	return false
}

func (b *Blocks) edit(c *Control, change edit) {
	switch {
	case c.Client != "":
		editByName(&b.clients, c.Client, change)
	case c.Tenant != "":
		editByName(&b.tenants, c.Tenant, change)
	default:
		if prefix, err := netip.ParsePrefix(c.Address); err == nil {
			b.editRange(prefix, change)
		}
	}
}

func editByName(lists *index[blockList], name string, change edit) {
	if list := lists.find(name).edited(change); list != nil {
		lists.set(name, list)
	} else {
		lists.remove(name)
	}
}

func (b *Blocks) editRange(prefix netip.Prefix, change edit) {
	ranges := b.ranges.Load()
	if ranges == nil {
		ranges = new(bart.Table[*blockList])
	}
	old, _ := ranges.Get(prefix)
	if list := old.edited(change); list != nil {
		ranges = ranges.InsertPersist(prefix, list)
	} else {
		ranges = ranges.DeletePersist(prefix)
	}
	if ranges.Size() == 0 {
		ranges = nil
	}
	b.ranges.Store(ranges)
}

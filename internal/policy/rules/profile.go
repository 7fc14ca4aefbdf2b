package rules

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/identity"
	"github.com/sluice/sluice/internal/policy/seen"
)

// A PlanSource says how Sluice knows a plan.
type PlanSource string

// The sources.
const (
	PlanFromPolicy PlanSource = "policy"
	PlanSeen       PlanSource = "seen"  // in the last request
	PlanGiven      PlanSource = "given" // by the operator
	PlanUnknown    PlanSource = "unknown"
)

// A Profile is what Sluice knows of a client, a user, a tenant or an address.
type Profile struct {
	// Kind is PartClient, PartUser, PartTenant or PartIP.
	Kind config.PartKind
	Name string
	// Known says that the policy lists it, or that a recognised client's request has shown it.
	Known bool
	// Client has an ID only in the profile of a client.
	Client     identity.Client
	PlanSource PlanSource
	// LastSeen is zero, and Addr invalid, where they are not known.
	LastSeen time.Time
	Addr     netip.Addr
	// Members are the ids of its clients, at most seen.MaxFound.
	Members []string
	// Incomplete says that the database did not answer, so that this is only
	// what the policy and this instance know.
	Incomplete bool

	keys []seen.Key
}

// AccountProfile describes a client, a user or a tenant.
func (g *Generation) AccountProfile(ctx context.Context, table *seen.Table, kind config.PartKind, name string) *Profile {
	fields := map[config.PartKind]seen.Field{config.PartClient: seen.ByID, config.PartUser: seen.ByUser, config.PartTenant: seen.ByTenant}
	members, err := table.Find(ctx, seen.Query{Field: fields[kind], Text: name})
	p := &Profile{Kind: kind, Name: name, PlanSource: PlanUnknown, Incomplete: err != nil}

	// The policy may have moved a listed client since its last request.
	members = slices.DeleteFunc(members, func(c seen.Client) bool {
		account := g.Account(c.ID)
		return account != nil && nameIn(account, kind) != name && g.onlyListedClients()
	})
	listed := g.listedUnder(kind, name)
	p.addMembers(members, listed)

	switch {
	case len(members) > 0:
		p.Client, p.PlanSource = g.clientAsSeen(members[0])
	case len(listed) > 0:
		p.Client = g.clientAsListed(listed[0])
		p.PlanSource = PlanFromPolicy
		if slices.ContainsFunc(listed, func(other *config.Account) bool { return g.clientAsListed(other).Plan != p.Client.Plan }) {
			p.Client.Plan = ""
			p.PlanSource = PlanUnknown
		}
	}
	switch kind {
	case config.PartClient:
		p.Client.ID = name
		if len(members) > 0 {
			p.Addr, _ = parseAddress(members[0].Address)
		}
	case config.PartUser:
		p.Client.ID = ""
		p.Client.User = name
	default:
		p.Client.ID = ""
		p.Client.User = ""
		p.Client.Tenant = name
	}
	return p
}

// AddressProfile describes an address as a caller that is not recognised.
func (g *Generation) AddressProfile(ctx context.Context, table *seen.Table, text string) (*Profile, *httpreply.Refusal) {
	addr, ok := parseAddress(text)
	if !ok {
		return nil, httpreply.Invalidf("%.80q is not an IP address. Write one such as 203.0.113.7.", text)
	}
	name := string(clientip.AppendKey(nil, addr))
	members, err := table.Find(ctx, seen.Query{Field: seen.ByAddress, Text: name})
	p := &Profile{Kind: config.PartIP, Name: name, Addr: addr, PlanSource: PlanFromPolicy, Incomplete: err != nil}
	p.Client.Plan = g.Policy.Clients.DefaultPlan
	p.addMembers(members, nil)
	return p, nil
}

// GivePlan replaces the profile's plan by one that an operator states.
func (g *Generation) GivePlan(p *Profile, plan string) *httpreply.Refusal {
	if refusal := g.checkPlan(plan); refusal != nil || plan == "" {
		return refusal
	}
	p.Client.Plan = plan
	p.PlanSource = PlanGiven
	return nil
}

// addMembers takes those that were seen with the most recent first.
func (p *Profile) addMembers(members []seen.Client, listed []*config.Account) {
	ids := map[string]bool{}
	for _, member := range members {
		ids[member.ID] = true
		p.keys = append(p.keys, member.Keys...)
	}
	for _, account := range listed {
		ids[account.ID] = true
	}
	p.Members = slices.Sorted(maps.Keys(ids))
	p.Members = p.Members[:min(len(ids), seen.MaxFound)]
	p.Known = len(ids) > 0
	if len(members) > 0 {
		p.LastSeen = members[0].At
	}
}

// clientAsSeen prefers the policy's entry, which a reload may have changed since.
func (g *Generation) clientAsSeen(c seen.Client) (identity.Client, PlanSource) {
	if account := g.Account(c.ID); account != nil {
		return g.clientAsListed(account), PlanFromPolicy
	}
	plan := cmp.Or(c.Plan, g.Policy.Clients.DefaultPlan)
	return identity.Client{ID: c.ID, User: c.User, Tenant: c.Tenant, Plan: plan, BillingDay: config.BillingDay(c.BillingDay)}, PlanSeen
}

func (g *Generation) clientAsListed(account *config.Account) identity.Client {
	plan := cmp.Or(account.Plan, g.Policy.Clients.DefaultPlan)
	return identity.Client{ID: account.ID, User: account.User, Tenant: account.Tenant, Plan: plan, BillingDay: account.BillingDay}
}

// listedUnder returns the listed clients with this id, user or tenant, in order of id.
func (g *Generation) listedUnder(kind config.PartKind, name string) []*config.Account {
	first := g.accounts()[accountName{kind, name}]
	if first == nil {
		return nil
	}
	if kind == config.PartClient {
		return []*config.Account{first}
	}
	var listed []*config.Account
	for _, account := range g.Policy.Clients.Listed {
		if nameIn(account, kind) == name {
			listed = append(listed, account)
		}
	}
	slices.SortFunc(listed, func(a, b *config.Account) int { return cmp.Compare(a.ID, b.ID) })
	return listed
}

func nameIn(account *config.Account, kind config.PartKind) string {
	switch kind {
	case config.PartUser:
		return account.User
	case config.PartTenant:
		return account.Tenant
	}
	return account.ID
}

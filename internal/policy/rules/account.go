package rules

import "github.com/sluice/sluice/internal/policy/config"

// accountName is a client's id, a user or a tenant.
type accountName struct {
	kind config.PartKind
	name string
}

// namesAccount reports whether a key part of this kind is an accountName.
func namesAccount(kind config.PartKind) bool {
	return kind == config.PartClient || kind == config.PartUser || kind == config.PartTenant
}

// Account returns the listed client with this id, or nil.
func (g *Generation) Account(id string) *config.Account {
	return g.accounts()[accountName{config.PartClient, id}]
}

// indexAccounts finds listed clients by id, user and tenant. A user or tenant
// gets the account with the lowest id, so that every instance picks the same.
func indexAccounts(listed map[config.Digest]*config.Account) map[accountName]*config.Account {
	index := make(map[accountName]*config.Account, len(listed))
	for _, account := range listed {
		names := [...]accountName{
			{config.PartClient, account.ID},
			{config.PartUser, account.User},
			{config.PartTenant, account.Tenant},
		}
		for _, name := range names {
			if name.name == "" {
				continue
			}
			if other := index[name]; other == nil || account.ID < other.ID {
				index[name] = account
			}
		}
	}
	return index
}

// Package seen remembers how each client last appeared: its plan, its tenant, and
// the keys that it was counted under. Operators' lookups read it, and no decision
// does. Package seenstore shares it through the database.
package seen

import (
	"slices"
	"strings"
	"time"
)

// MaxKeysPerRule is how many of a client's keys are kept for one rule.
const MaxKeysPerRule = 8

// A Client is a recognised caller, as its last request showed it.
type Client struct {
	ID, User, Tenant string
	// Plan is empty if the client was only ever named to the check API, without one.
	Plan       string
	BillingDay int
	// Address is as it is counted, or empty.
	Address string
	At      time.Time
	Keys    []Key
}

// A Key is what a rule counted a client under.
type Key struct {
	Rule string
	// Counted may hold a credential.
	Counted string
	// At is the time of its last use, in Unix seconds.
	At int64
}

// Merge returns the later of two accounts of one client, with the newest keys of both.
func Merge(a, b Client) Client {
	merged := a
	if b.At.After(a.At) {
		merged = b
	}
	if merged.Plan == "" && a.Plan+b.Plan != "" {
		// Only one of them was identified, and it knows more.
		at := merged.At
		merged = a
		if a.Plan == "" {
			merged = b
		}
		merged.At = at
	}

	keys := slices.Concat(a.Keys, b.Keys)
	slices.SortStableFunc(keys, func(x, y Key) int { return int(y.At - x.At) })
	merged.Keys = nil
	kept := map[string][]string{} // by rule
	for _, key := range keys {
		if len(kept[key.Rule]) < MaxKeysPerRule && !slices.Contains(kept[key.Rule], key.Counted) {
			kept[key.Rule] = append(kept[key.Rule], key.Counted)
			merged.Keys = append(merged.Keys, key)
		}
	}
	return merged
}

// A Field is what a Query looks at.
type Field string

// The fields.
const (
	ByID      Field = "id"
	ByUser    Field = "user"
	ByTenant  Field = "tenant"
	ByAddress Field = "address"
	// ByPartOfName selects clients whose id or tenant contains the text, in any case.
	ByPartOfName Field = "part of name"
)

// A Query selects clients.
type Query struct {
	Field Field
	Text  string
}

func (q Query) selects(c *Client) bool {
	switch q.Field {
	case ByID:
		return c.ID == q.Text
	case ByUser:
		return c.User == q.Text
	case ByTenant:
		return c.Tenant == q.Text
	case ByAddress:
		return c.Address == q.Text
	}
	return ContainsFold(c.ID, q.Text) || ContainsFold(c.Tenant, q.Text)
}

// ContainsFold reports whether name contains text, in any case.
func ContainsFold(name, text string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(text))
}

package seenstore

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/policy/seen"
)

const (
	columns    = "client, user_name, tenant, plan, billing_day, address, seen_micros, counted_keys"
	replaceRow = `ON CONFLICT (client) DO UPDATE SET user_name = excluded.user_name, tenant = excluded.tenant, plan = excluded.plan,
		billing_day = excluded.billing_day, address = excluded.address, seen_micros = excluded.seen_micros, counted_keys = excluded.counted_keys`
)

// A storedKey is an element of counted_keys.
type storedKey struct {
	Rule string `json:"rule"`
	// Counted is bytes, since a key need not be UTF-8.
	Counted []byte `json:"counted"`
	At      int64  `json:"at"`
}

func withoutSecrets(c seen.Client) seen.Client {
	c.Keys = slices.Clone(c.Keys)
	for i := range c.Keys {
		c.Keys[i].Counted = rules.WithoutSecrets(c.Keys[i].Counted)
	}
	return c
}

// rowOf returns the values for columns.
func rowOf(c seen.Client) []any {
	keys := make([]storedKey, len(c.Keys))
	for i, key := range c.Keys {
		keys[i] = storedKey{Rule: key.Rule, Counted: []byte(key.Counted), At: key.At}
	}
	encoded, _ := json.Marshal(keys) // strings, bytes and numbers always encode
	return []any{
		c.ID, database.Text(c.User), database.Text(c.Tenant), database.Text(c.Plan),
		c.BillingDay, c.Address, c.At.UnixMicro(), string(encoded),
	}
}

func readClients(ctx context.Context, tx *database.Tx, condition string, args ...any) ([]seen.Client, error) {
	var (
		found   []seen.Client
		c       seen.Client
		micros  int64
		encoded string
	)
	targets := []any{&c.ID, &c.User, &c.Tenant, &c.Plan, &c.BillingDay, &c.Address, &micros, &encoded}
	err := tx.Each(ctx, "SELECT "+columns+" FROM sluice_seen_clients WHERE "+condition, args, targets, func() error {
		var keys []storedKey
		if err := json.Unmarshal([]byte(encoded), &keys); err != nil {
			return err
		}
		c.At = time.UnixMicro(micros)
		c.Keys = make([]seen.Key, len(keys))
		for i, key := range keys {
			c.Keys[i] = seen.Key{Rule: key.Rule, Counted: string(key.Counted), At: key.At}
		}
		found = append(found, c)
		return nil
	})
	return found, err
}

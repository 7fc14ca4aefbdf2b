// Package purges tells the instances on one database to drop cached answers about API keys.
package purges

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
)

const (
	pollEvery    = time.Second
	queryTimeout = 5 * time.Second
	// keep is how long an instance can be cut off from the database and still catch up.
	keep = 7 * 24 * time.Hour
)

// A Feed carries purges between instances.
type Feed struct {
	db       *database.DB
	enforcer *rules.Enforcer
	applied  int64 // the last sequence; only Run uses it
}

// NewFeed returns the feed of a shared database.
func NewFeed(db *database.DB, enforcer *rules.Enforcer) *Feed {
	return &Feed{db: db, enforcer: enforcer}
}

// Publish asks every instance to drop its answers about a client, or else about one key.
func (f *Feed) Publish(ctx context.Context, client string, key config.Digest) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	stored := ""
	if client == "" {
		secret, err := f.db.DigestKey(ctx)
		if err != nil {
			return err
		}
		stored = keyedDigest(secret, key)
	}
	now := time.Now()
	return f.db.Write(ctx, func(tx *database.Tx) error {
		// The lock makes sequences commit in order.
		if err := tx.Lock(ctx, "purges"); err != nil {
			return err
		}
		// A sequence is at least the time, so that it still grows after a restore from a backup.
		var last int64
		if err := tx.QueryRowContext(ctx, `SELECT COALESCE(MAX(sequence), 0) FROM sluice_purges`).Scan(&last); err != nil {
			return err
		}
		const insert = `INSERT INTO sluice_purges (sequence, client, key_digest, made) VALUES ($1, $2, $3, $4)`
		if _, err := tx.ExecContext(ctx, insert, max(last+1, now.UnixMicro()), database.Text(client), stored, now.Unix()); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM sluice_purges WHERE made < $1`, now.Add(-keep).Unix())
		return err
	})
}

// Run applies what is published until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if f.enforcer.Current().Policy.Clients.Lookup != nil {
			_ = f.catchUp(ctx) // the store of controls logs an outage
		}
	}
}

func (f *Feed) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	clients, keys := map[string]bool{}, map[string]bool{}
	last := f.applied
	err := f.db.Read(ctx, func(tx *database.Tx) error {
		const query = `SELECT sequence, client, key_digest FROM sluice_purges WHERE sequence > $1 ORDER BY sequence`
		var client, key string
		return tx.Each(ctx, query, []any{f.applied}, []any{&last, &client, &key}, func() error {
			if client != "" {
				clients[client] = true
			} else {
				keys[key] = true
			}
			return nil
		})
	})
	if err != nil || last == f.applied {
		return err
	}
	secret, err := f.db.DigestKey(ctx)
	if err != nil {
		return err
	}
	f.enforcer.Current().Identity.Purge(func(key config.Digest, client string) bool {
		return clients[client] || len(keys) > 0 && keys[keyedDigest(secret, key)]
	})
	f.applied = last
	return nil
}

func keyedDigest(secret []byte, key config.Digest) string {
	mac := hmac.New(sha256.New, secret)
	_, _ = mac.Write(key[:])
	return hex.EncodeToString(mac.Sum(nil))
}

package database

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
)

// DigestKey returns the key for digests of what may be a credential. It is the
// same for every instance that uses the database.
func (db *DB) DigestKey(ctx context.Context) (key []byte, err error) {
	read := func(tx *Tx) error {
		return tx.QueryRowContext(ctx, `SELECT value FROM sluice_secrets WHERE name = 'digest'`).Scan(&key)
	}
	err = db.Read(ctx, read)
	if !errors.Is(err, sql.ErrNoRows) {
		return key, err
	}
	err = db.Write(ctx, func(tx *Tx) error {
		const insert = `INSERT INTO sluice_secrets (name, value) VALUES ('digest', $1) ON CONFLICT (name) DO NOTHING`
		if _, err := tx.ExecContext(ctx, insert, []byte(rand.Text())); err != nil {
			return err
		}
		return read(tx) // another instance may have been first
	})
	return key, err
}

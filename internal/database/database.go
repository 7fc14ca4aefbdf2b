// Package database holds what must outlive a process: history, and operators'
// decisions. It is SQLite in the data directory, or PostgreSQL for a fleet.
//
// Callers write one SQL for both, with $1, $2 for arguments. Times are Unix
// seconds in BIGINT columns. No request may wait for the database.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
)

// Options say where the database is.
type Options struct {
	// URL names a PostgreSQL database. Without it, the database is a file in Dir.
	// With neither, it is in memory.
	URL string
	Dir string
}

// A DB is a database with a current schema. It is safe for concurrent use.
type DB struct {
	dialect  dialect
	name     string
	inMemory bool
	// SQLite allows one writer, so writers queue in a pool of their own.
	writers, readers *sql.DB
	migrations       []migration
	// migrated is false at first and after any failure, since the database that
	// answers next may be a new one.
	migrated atomic.Bool
}

// A dialect is all that differs between SQLite and PostgreSQL.
type dialect struct {
	shared bool
	// types fills in the {{names}} of a migration.
	types []string
	// placeholder returns the text for the nth argument of a long statement.
	placeholder func(n int) string
	// lock takes a lock, named by $1, until the transaction ends. It is empty
	// where writers already exclude each other.
	lock string
	// hasTable counts the tables that are named $1.
	hasTable string
	// snapshot makes every query of a transaction see the same data.
	snapshot *sql.TxOptions
}

// Open prepares a database for use, without connecting. The first transaction
// brings the schema up to date; call Migrate to do that sooner.
func Open(options Options) (*DB, error) {
	migrations, err := loadMigrations()
	if err != nil {
		return nil, err
	}
	var db *DB
	switch {
	case options.URL != "":
		db, err = openPostgres(options.URL)
	case options.Dir != "":
		db, err = openSQLite(options.Dir)
	default:
		db, err = openInMemory()
	}
	if err != nil {
		return nil, err
	}
	db.migrations = migrations
	return db, nil
}

// Close ends the connections.
func (db *DB) Close() error {
	return errors.Join(db.readers.Close(), db.writers.Close())
}

// Shared reports whether other instances can use the same database.
func (db *DB) Shared() bool { return db.dialect.shared }

// Durable reports whether the data outlives this process.
func (db *DB) Durable() bool { return !db.inMemory }

// String names the database for a message. It holds no password.
func (db *DB) String() string { return db.name }

// Write runs change in a transaction, and commits unless it returns an error.
// After an error from the commit itself, the change may or may not have been made.
func (db *DB) Write(ctx context.Context, change func(*Tx) error) error {
	return db.use(ctx, db.writers, nil, func(tx *Tx) error {
		// A later release may have changed the schema while this one runs.
		if _, err := db.schemaVersion(ctx, tx); err != nil {
			return err
		}
		return change(tx)
	})
}

// Read runs queries against one snapshot. It does not hold up writers.
func (db *DB) Read(ctx context.Context, queries func(*Tx) error) error {
	return db.use(ctx, db.readers, db.dialect.snapshot, queries)
}

func (db *DB) use(ctx context.Context, pool *sql.DB, options *sql.TxOptions, work func(*Tx) error) error {
	if !db.migrated.Load() {
		if err := db.Migrate(ctx); err != nil {
			return err
		}
	}
	err := db.transact(ctx, pool, options, work)
	if err != nil {
		db.migrated.Store(false)
	}
	return err
}

func (db *DB) transact(ctx context.Context, pool *sql.DB, options *sql.TxOptions, work func(*Tx) error) error {
	tx, err := pool.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := work(&Tx{Tx: tx, dialect: &db.dialect}); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}

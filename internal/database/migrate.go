package database

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"
)

// Each file is one migration, named NNN_topic.sql and numbered from 001 without
// gaps. A released file never changes. Migrations only add, so that two
// releases can share a database. Where the databases differ, a file writes:
//
//	{{bytes}}       the type of a column of bytes
//	{{serial key}}  the type of a primary key that numbers its rows
//	{{clustered}}   after CREATE TABLE: keep the rows in the primary key's order
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// schemaTable has a row for each migration that was applied. A release that
// knows fewer migrations than some row's needs_version must not use the database.
const schemaTable = `CREATE TABLE sluice_schema (
	version       BIGINT PRIMARY KEY,
	name          TEXT NOT NULL,
	needs_version BIGINT NOT NULL DEFAULT 1
)`

// ErrTooNew says that a later release has marked the schema as incompatible with this one.
var ErrTooNew = errors.New("a later release of Sluice has changed the schema in a way that this one cannot use")

type migration struct {
	name, sql string
}

func loadMigrations() ([]migration, error) {
	files, err := migrationFiles.ReadDir("migrations")
	if err != nil {
		return nil, err
	}
	var migrations []migration
	for i, file := range files {
		number := fmt.Sprintf("%03d_", i+1)
		if !strings.HasPrefix(file.Name(), number) {
			return nil, fmt.Errorf("migration %s is out of sequence; its name must start with %s", file.Name(), number)
		}
		text, err := migrationFiles.ReadFile("migrations/" + file.Name())
		if err != nil {
			return nil, err
		}
		migrations = append(migrations, migration{file.Name(), string(text)})
	}
	return migrations, nil
}

// Migrate connects, and applies the migrations that the database lacks: all of
// them, or none. Any number of instances may call it at once.
func (db *DB) Migrate(ctx context.Context) error {
	err := db.transact(ctx, db.writers, nil, func(tx *Tx) error {
		if err := tx.Lock(ctx, "schema"); err != nil {
			return err
		}
		if err := db.createSchemaTable(ctx, tx); err != nil {
			return err
		}
		applied, err := db.schemaVersion(ctx, tx)
		if err != nil {
			return err
		}
		for version := applied + 1; version <= len(db.migrations); version++ {
			if err := db.apply(ctx, tx, version); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("database %s: %w", db, err)
	}
	db.migrated.Store(true)
	return nil
}

// createSchemaTable avoids IF NOT EXISTS, which needs the right to create
// tables even when there is nothing to create.
func (db *DB) createSchemaTable(ctx context.Context, tx *Tx) error {
	var found int
	if err := tx.QueryRowContext(ctx, db.dialect.hasTable, "sluice_schema").Scan(&found); err != nil {
		return err
	}
	if found > 0 {
		return nil
	}
	_, err := tx.ExecContext(ctx, schemaTable)
	return err
}

// schemaVersion returns the number of the last migration that was applied, or ErrTooNew.
func (db *DB) schemaVersion(ctx context.Context, tx *Tx) (int, error) {
	const query = `SELECT coalesce(max(version), 0), coalesce(max(needs_version), 0) FROM sluice_schema`
	var version, needed int
	if err := tx.QueryRowContext(ctx, query).Scan(&version, &needed); err != nil {
		return 0, err
	}
	if needed > len(db.migrations) {
		return 0, fmt.Errorf("%w (it needs version %d, and this release has %d); upgrade Sluice, or use another database",
			ErrTooNew, needed, len(db.migrations))
	}
	return version, nil
}

func (db *DB) apply(ctx context.Context, tx *Tx, version int) error {
	m := db.migrations[version-1]
	statements := strings.NewReplacer(db.dialect.types...).Replace(m.sql)
	if _, err := tx.ExecContext(ctx, statements); err != nil {
		return fmt.Errorf("migration %s: %w", m.name, err)
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO sluice_schema (version, name) VALUES ($1, $2)`, version, m.name)
	return err
}

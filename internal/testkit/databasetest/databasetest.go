// Package databasetest runs one test on both kinds of database.
package databasetest

import (
	"testing"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/testkit/postgrestest"
)

// A Maker returns the place of a new, empty database. It has a Dir, whichever its kind.
type Maker func(testing.TB) database.Options

// Each runs suite on SQLite and on PostgreSQL. Starting PostgreSQL takes about a
// second, so give a package one suite, with a subtest for each case.
func Each(t *testing.T, suite func(*testing.T, Maker)) {
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		suite(t, func(t testing.TB) database.Options {
			return database.Options{Dir: t.TempDir()}
		})
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		server := postgrestest.Start(t)
		suite(t, func(t testing.TB) database.Options {
			return database.Options{Dir: t.TempDir(), URL: server.NewDatabase(t)}
		})
	})
}

// Open opens a database until the test ends.
func Open(t testing.TB, options database.Options) *database.DB {
	t.Helper()
	db, err := database.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db
}

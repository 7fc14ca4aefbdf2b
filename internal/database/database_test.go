package database_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/databasetest"
	"github.com/sluice/sluice/internal/testkit/postgrestest"
)

func exec(t *testing.T, db *database.DB, statement string) {
	t.Helper()
	assert.NoError(t, db.Write(t.Context(), func(tx *database.Tx) error {
		_, err := tx.ExecContext(t.Context(), statement)
		return err
	}))
}

func number(t *testing.T, db *database.DB, query string) (n int) {
	t.Helper()
	assert.NoError(t, db.Read(t.Context(), func(tx *database.Tx) error {
		return tx.QueryRowContext(t.Context(), query).Scan(&n)
	}))
	return n
}

func TestBothDatabases(t *testing.T) {
	t.Parallel()
	databasetest.Each(t, func(t *testing.T, create databasetest.Maker) {
		t.Run("a later schema", func(t *testing.T) { testLaterSchema(t, create(t)) })
		t.Run("an error undoes the change", func(t *testing.T) { testRollback(t, create(t)) })
		t.Run("many rows of any text", func(t *testing.T) { testInsertAll(t, create(t)) })
	})
}

// A SQLite file has one owner, so only PostgreSQL meets this.
func TestInstancesMigrateAtOnce(t *testing.T) {
	t.Parallel()
	options := database.Options{URL: postgrestest.Start(t).NewDatabase(t)}
	var instances sync.WaitGroup
	for range 6 {
		db := databasetest.Open(t, options)
		instances.Go(func() {
			if err := db.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	instances.Wait()
	files := assert.Must(os.ReadDir("migrations"))
	assert.Equal(t, "migrations applied", number(t, databasetest.Open(t, options), `SELECT count(*) FROM sluice_schema`), len(files))
}

func testLaterSchema(t *testing.T, options database.Options) {
	running := databasetest.Open(t, options)
	exec(t, running, `INSERT INTO sluice_schema (version, name) VALUES (900, 'only adds')`)
	assert.NoError(t, databasetest.Open(t, options).Migrate(t.Context()))

	exec(t, running, `INSERT INTO sluice_schema (version, name, needs_version) VALUES (901, 'breaks', 901)`)
	err := databasetest.Open(t, options).Migrate(t.Context())
	if !errors.Is(err, database.ErrTooNew) || database.Unreachable(err) || !strings.Contains(err.Error(), "upgrade Sluice") {
		t.Errorf("at a start: %v", err)
	}
	err = running.Write(t.Context(), func(*database.Tx) error {
		t.Error("an instance that was already running went on writing")
		return nil
	})
	assert.Equal(t, "refused while running", errors.Is(err, database.ErrTooNew), true)
}

func testRollback(t *testing.T, options database.Options) {
	db := databasetest.Open(t, options)
	exec(t, db, `CREATE TABLE notes (text TEXT)`)
	failure := errors.New("changed my mind")
	err := db.Write(t.Context(), func(tx *database.Tx) error {
		assert.NoError(t, tx.InsertAll(t.Context(), "notes (text)", [][]any{{"a"}}, ""))
		return failure
	})
	assert.Equal(t, "error", err, failure)
	assert.Equal(t, "rows", number(t, db, `SELECT count(*) FROM notes`), 0)
}

func testInsertAll(t *testing.T, options database.Options) {
	db := databasetest.Open(t, options)
	exec(t, db, `CREATE TABLE notes (n BIGINT, text TEXT)`)
	var rows [][]any
	for n := range 450 {
		rows = append(rows, []any{n, database.Text("'); DROP TABLE notes; --\x00\xff")})
	}
	assert.NoError(t, db.Write(t.Context(), func(tx *database.Tx) error {
		return tx.InsertAll(t.Context(), "notes (n, text)", rows, "")
	}))
	assert.Equal(t, "sum", number(t, db, "SELECT sum(n) FROM notes WHERE text = '''); DROP TABLE notes; --\uFFFD\uFFFD'"), 449*450/2)
}

func TestAWrongURLIsToldFromAnOutage(t *testing.T) {
	t.Parallel()
	server := postgrestest.Start(t)
	url := server.NewDatabase(t)
	connect := func(url string) error {
		db, err := database.Open(database.Options{URL: url})
		if err != nil {
			return err
		}
		defer db.Close()
		return db.Migrate(context.Background())
	}
	for _, mistake := range []struct{ old, new, want string }{
		{postgrestest.Password, postgrestest.Password + "-typo", "password authentication failed"},
		{"/test1", "/missing", `"missing" does not exist`},
		{"sslmode=disable", "sslmode=require", "refused TLS"},
		{"sslmode=disable", "sslmode=never&password=" + postgrestest.Password, "sslmode is invalid"},
	} {
		err := connect(strings.Replace(url, mistake.old, mistake.new, 1))
		if err == nil || database.Unreachable(err) || !strings.Contains(err.Error(), mistake.want) || strings.Contains(err.Error(), postgrestest.Password) {
			t.Errorf("with %s: %v", mistake.new, err)
		}
	}

	server.Stop()
	db := databasetest.Open(t, database.Options{URL: url})
	if err := db.Migrate(t.Context()); !database.Unreachable(err) {
		t.Errorf("with the server stopped: %v", err)
	}
	server.Restart()
	assert.Equal(t, "rows, once the server is back", number(t, db, `SELECT count(*) FROM sluice_usage_daily`), 0)
}

func TestSQLiteInADirectoryOfAnyName(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "données 100% #1?")
	assert.NoError(t, os.Mkdir(dir, 0o700))
	assert.NoError(t, databasetest.Open(t, database.Options{Dir: dir}).Migrate(t.Context()))
	for _, name := range []string{database.FileName, database.FileName + "-wal"} {
		info := assert.Must(os.Stat(filepath.Join(dir, name)))
		assert.Equal(t, "mode of "+name, info.Mode().Perm(), 0o600)
	}
}

func TestAFileThatIsNoDatabaseIsNamedAndLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), database.FileName)
	text := strings.Repeat("not a database\n", 100)
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	err := databasetest.Open(t, database.Options{Dir: filepath.Dir(path)}).Migrate(t.Context())
	if err == nil || database.Unreachable(err) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	assert.Equal(t, "content", string(assert.Must(os.ReadFile(path))), text)
}

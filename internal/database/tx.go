package database

import (
	"context"
	"database/sql"
	"slices"
	"strings"
)

// rowsPerInsert trades round trips to PostgreSQL against the size of a statement.
const rowsPerInsert = 200

// A Tx is a transaction.
type Tx struct {
	*sql.Tx
	dialect *dialect
}

// Lock waits until no other transaction, on any instance, holds the named
// lock. It is held until the transaction ends. Use it only within Write.
func (tx *Tx) Lock(ctx context.Context, name string) error {
	if tx.dialect.lock == "" {
		return nil
	}
	_, err := tx.ExecContext(ctx, tx.dialect.lock, name)
	return err
}

// Each runs a query. For each row, it scans into targets and then calls visit.
// visit must not use the transaction.
func (tx *Tx) Each(ctx context.Context, query string, args, targets []any, visit func() error) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// InsertAll inserts many rows, with few statements. into is such as
// "t (a, b)", and onConflict is such a clause or empty. No two of the rows may
// conflict with each other.
func (tx *Tx) InsertAll(ctx context.Context, into string, rows [][]any, onConflict string) error {
	var (
		statement *sql.Stmt // closed with the transaction
		prepared  int       // how many rows it takes
		args      []any
	)
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		if len(chunk) != prepared {
			var err error
			values := tx.placeholders(len(chunk), len(chunk[0]))
			statement, err = tx.PrepareContext(ctx, "INSERT INTO "+into+" VALUES "+values+" "+onConflict)
			if err != nil {
				return err
			}
			prepared = len(chunk)
		}
		args = args[:0]
		for _, row := range chunk {
			args = append(args, row...)
		}
		if _, err := statement.ExecContext(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// placeholders returns such as "($1, $2), ($3, $4)".
func (tx *Tx) placeholders(rows, columns int) string {
	tuples := make([]string, rows)
	marks := make([]string, columns)
	for row := range tuples {
		for column := range marks {
			marks[column] = tx.dialect.placeholder(row*columns + column + 1)
		}
		tuples[row] = "(" + strings.Join(marks, ", ") + ")"
	}
	return strings.Join(tuples, ", ")
}

// Text returns s as both databases can store it. PostgreSQL refuses a whole
// statement for one NUL, or one byte that is not UTF-8.
func Text(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

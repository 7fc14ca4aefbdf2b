package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	// postgresConnections is for writers, and as many again for readers, so
	// that slow reports cannot hold up the ledger.
	postgresConnections = 3
	connectTimeout      = 5 * time.Second
)

func openPostgres(url string) (*DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The driver quotes the URL, and may miss a password in a malformed one.
		if malformed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			malformed.ConnString = "the URL"
		}
		return nil, fmt.Errorf("database: %w; write one such as postgres://sluice:PASSWORD@localhost:5432/sluice", err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "sluice"
	}
	newPool := func() *sql.DB {
		pool := stdlib.OpenDB(*config)
		pool.SetMaxOpenConns(postgresConnections)
		pool.SetConnMaxIdleTime(time.Minute)
		return pool
	}
	address := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	name := "postgres://" + config.User + "@" + address + "/" + config.Database

	return &DB{name: name, writers: newPool(), readers: newPool(), dialect: dialect{
		shared: true,
		types: []string{
			"{{bytes}}", "BYTEA",
			"{{serial key}}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
			"{{clustered}}", "",
		},
		placeholder: func(n int) string { return "$" + strconv.Itoa(n) },
		// The timeout frees the lock if its holder is frozen or cut off.
		lock: `SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
			pg_advisory_xact_lock(hashtext('sluice ' || $1::text))`,
		// Not to_regclass, whose cache can miss a table that was made while this transaction waited.
		hasTable: `SELECT count(*) FROM pg_tables WHERE tablename = $1 AND schemaname = current_schema()`,
		snapshot: &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true},
	}}, nil
}

// Unreachable reports whether err says only that PostgreSQL cannot answer now.
// Any other error needs an operator: a wrong password, for example.
func Unreachable(err error) bool {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection failure, rollback, lack of resources, and starting or stopping.
		passing := []string{"08", "40", "53", "57"}
		return len(answer.Code) == 5 && slices.Contains(passing, answer.Code[:2])
	}
	_, isSocket := errors.AsType[*net.OpError](err)
	_, isDNS := errors.AsType[*net.DNSError](err)
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	timedOut := errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err)
	return isSocket || isDNS || hungUp || timedOut
}

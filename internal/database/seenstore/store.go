// Package seenstore keeps the clients of a seen.Table in the database, so that
// they outlast a restart and every instance gives the same answer.
package seenstore

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/policy/seen"
)

const (
	saveEvery  = time.Second
	pruneEvery = time.Hour
	// The database keeps the most recent maxClients, each for keep after its last request.
	maxClients = 1_000_000
	keep       = 90 * 24 * time.Hour

	clientsPerSave = 200
	// queryTimeout is short, since an operator waits for a search and a drain for a save.
	queryTimeout = 2 * time.Second
	pruneTimeout = time.Minute
)

// A Store saves one table.
type Store struct {
	db    *database.DB
	table *seen.Table
	log   *slog.Logger
}

// Open makes the table's searches include the database.
func Open(db *database.DB, table *seen.Table, log *slog.Logger) *Store {
	s := &Store{db: db, table: table, log: log}
	table.Saved = s.find
	return s
}

// Run saves what changes until ctx ends, and once more then.
func (s *Store) Run(ctx context.Context) {
	saves := time.NewTicker(saveEvery)
	defer saves.Stop()
	prunes := time.NewTicker(pruneEvery)
	defer prunes.Stop()
	failing := false
	for {
		select {
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
			_ = s.Save(last) // a client's next request makes up for a loss
			cancel()
			return
		case <-prunes.C:
			_ = s.prune(ctx, time.Now(), maxClients) // tried again in an hour
		case <-saves.C:
			err := s.Save(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				s.log.Warn("cannot save the plans and keys that clients were seen with; trying again", "error", err)
			}
			failing = err != nil
		}
	}
}

// Save writes the clients that are due. Those that it cannot write stay due.
func (s *Store) Save(ctx context.Context) error {
	due := s.table.TakeUnsaved(time.Now())
	for len(due) > 0 {
		batch := due[:min(len(due), clientsPerSave)]
		if err := s.saveBatch(ctx, batch); err != nil {
			s.table.PutBack(due)
			return err
		}
		due = due[len(batch):]
	}
	return nil
}

// saveBatch merges clients with what other instances have written of them.
func (s *Store) saveBatch(ctx context.Context, clients []seen.Client) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	ids := make([]any, len(clients))
	marks := make([]string, len(clients))
	for i, c := range clients {
		ids[i] = c.ID
		marks[i] = fmt.Sprintf("$%d", i+1)
	}
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, "seen"); err != nil {
			return err
		}
		saved, err := readClients(ctx, tx, "client IN ("+strings.Join(marks, ", ")+")", ids...)
		if err != nil {
			return err
		}
		rows := make([][]any, len(clients))
		for i, c := range clients {
			var earlier seen.Client
			if at := slices.IndexFunc(saved, func(other seen.Client) bool { return other.ID == c.ID }); at >= 0 {
				earlier = saved[at]
			}
			rows[i] = rowOf(seen.Merge(withoutSecrets(c), earlier))
		}
		return tx.InsertAll(ctx, "sluice_seen_clients ("+columns+")", rows, replaceRow)
	})
}

func (s *Store) find(ctx context.Context, q seen.Query) (found []seen.Client, err error) {
	var condition string
	switch q.Field {
	case seen.ByID:
		condition = "client = $1"
	case seen.ByUser:
		condition = "user_name = $1"
	case seen.ByTenant:
		condition = "tenant = $1"
	case seen.ByAddress:
		condition = "address = $1"
	case seen.ByPartOfName:
		// Unlike LIKE, this has no wildcards.
		condition = "replace(lower(client || ' ' || tenant), lower($1), '') <> lower(client || ' ' || tenant)"
	}
	condition += fmt.Sprintf(" ORDER BY seen_micros DESC LIMIT %d", seen.MaxFound)

	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = s.db.Read(ctx, func(tx *database.Tx) (err error) {
		found, err = readClients(ctx, tx, condition, database.Text(q.Text))
		return err
	})
	return found, err
}

// prune deletes clients that have been away too long, and all but the most recent.
func (s *Store) prune(ctx context.Context, now time.Time, most int) error {
	const statement = `
		DELETE FROM sluice_seen_clients
		WHERE seen_micros < $1
			OR seen_micros <= (SELECT seen_micros FROM sluice_seen_clients ORDER BY seen_micros DESC LIMIT 1 OFFSET $2)`
	ctx, cancel := context.WithTimeout(ctx, pruneTimeout)
	defer cancel()
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, "seen"); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, statement, now.Add(-keep).UnixMicro(), most)
		return err
	})
}

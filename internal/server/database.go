package server

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/database/records"
)

// databaseStartWait is how long a start waits to learn whether PostgreSQL's URL is right.
const databaseStartWait = 3 * time.Second

// openDatabase opens the database, the notifier and the recorder, where the policy has them.
// The data directory must already be this process's.
func (s *Server) openDatabase(ctx context.Context) error {
	p := s.policy
	if !p.HasDatabase() {
		return nil
	}
	var err error
	s.database, err = database.Open(database.Options{URL: p.Database.Reveal(), Dir: string(p.DataDir)})
	if err != nil {
		return err
	}
	if err := s.migrate(ctx); err != nil {
		return err
	}
	if p.Store.URL.IsSet() && !s.database.Shared() {
		s.Log.Warn("records and controls hold for this instance alone; to share them as Redis shares the limits, set database to a PostgreSQL URL")
	}
	s.openNotifier()
	if !p.KeepsRecords() {
		return nil
	}
	zone, err := time.LoadLocation(string(p.Records.Timezone))
	if err != nil {
		return err
	}
	s.recorder, err = records.Open(s.database, records.Options{
		Dir:          string(p.DataDir),
		Timezone:     zone,
		Keep:         p.Records.Keep,
		KeepHours:    p.Records.KeepHours,
		KeepRefusals: p.Records.KeepRefusals,
		Log:          s.Log,
	})
	return err
}

// migrate fails for what an operator must mend. An outage does not stop the start.
func (s *Server) migrate(ctx context.Context) error {
	// A signal during the start is answered by the drain, as it is without a database.
	ctx = context.WithoutCancel(ctx)
	if !s.database.Shared() {
		return s.database.Migrate(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, databaseStartWait)
	defer cancel()
	err := s.database.Migrate(ctx)
	if err != nil && (database.Unreachable(err) || ctx.Err() != nil) {
		s.Log.Warn("the database cannot be reached; starting without it, and trying again", "error", err)
		return nil
	}
	return err
}

// closeDatabase must follow the last request.
func (s *Server) closeDatabase() error {
	var err error
	if s.recorder != nil {
		err = s.recorder.Close()
	}
	if s.database != nil {
		err = errors.Join(err, s.database.Close())
	}
	if s.controlsInMemory != nil {
		err = errors.Join(err, s.controlsInMemory.Close())
	}
	return err
}

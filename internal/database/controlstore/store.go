// Package controlstore keeps controls in the database, and keeps this
// instance's table of them current.
package controlstore

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/policy/controls"
)

const (
	// pollEvery leaves time for one slow query within the promised two seconds.
	pollEvery = 500 * time.Millisecond
	// queryTimeout bounds one change or one poll. loadTimeout is for reading all controls.
	queryTimeout = 5 * time.Second
	loadTimeout  = time.Minute
)

// Options are what a Store needs besides its database.
type Options struct {
	// Dir is the data directory, or empty. A copy of the controls in a shared
	// database is kept there, for a start while that database is down.
	Dir string
	Log *slog.Logger
}

// A Store is the only writer of its table.
type Store struct {
	db    *database.DB
	table *controls.Table
	log   *slog.Logger
	// current says that the last attempt to read the database worked.
	current atomic.Bool

	// mu keeps an older reading of the database from being applied after a newer one.
	mu        sync.Mutex
	loaded    bool   // the table has held all of this database's controls
	digestKey []byte // another key means another database
	seen      int64  // the last change that the table has
	copy      *diskCopy
	warned    bool // of the present outage
}

// Open fills table with the controls that the data directory remembers. It does
// not ask the database: Refresh does.
func Open(db *database.DB, table *controls.Table, options Options) *Store {
	s := &Store{db: db, table: table, log: options.Log}
	if !db.Shared() || options.Dir == "" {
		return s
	}
	s.copy = newDiskCopy(options.Dir, options.Log)
	key, remembered := s.copy.read()
	if key != nil {
		table.SetDigestKey(key)
	}
	for _, c := range remembered {
		table.Apply(c, time.Now())
	}
	return s
}

// Table returns the controls in force on this instance.
func (s *Store) Table() *controls.Table { return s.table }

// Shared reports whether a control reaches other instances.
func (s *Store) Shared() bool { return s.db.Shared() }

// Durable reports whether a control outlives this process.
func (s *Store) Durable() bool { return s.db.Durable() }

// Current is false while the database cannot be read, so that the table may be behind.
func (s *Store) Current() bool { return s.current.Load() || !s.Durable() }

// Run follows other instances' changes, and frees controls that have ended,
// until ctx ends.
func (s *Store) Run(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.table.Sweep(time.Now())
		if s.Shared() || !s.Current() {
			_ = s.Refresh(ctx) // it has logged the error
		}
	}
}

// Refresh brings the table up to date. On an error the table stays as it is.
func (s *Store) Refresh(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refreshLocked(ctx)
}

func (s *Store) refreshLocked(ctx context.Context) error {
	err := s.catchUpLocked(ctx)
	s.current.Store(err == nil)
	switch {
	case err != nil && !s.warned && ctx.Err() == nil:
		s.log.Warn("cannot read the controls from the database; the last known ones stay in force", "controls", s.table.Len(), "error", err)
		s.warned = true
	case err == nil && s.warned:
		s.log.Info("the controls are current again", "controls", s.table.Len())
		s.warned = false
	}
	return err
}

func (s *Store) catchUpLocked(ctx context.Context) error {
	pollCtx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	key, err := s.db.DigestKey(pollCtx)
	if err != nil {
		return err
	}
	if !s.loaded || !bytes.Equal(key, s.digestKey) {
		return s.loadLocked(ctx, key)
	}

	var changes reading
	err = s.db.Read(pollCtx, func(tx *database.Tx) (err error) {
		changes, err = readChanges(pollCtx, tx, s.seen)
		return err
	})
	if err != nil {
		return err
	}
	if changes.last < s.seen { // the database was restored from a backup
		return s.loadLocked(ctx, key)
	}
	s.applyLocked(changes)
	return nil
}

// loadLocked replaces the table by all controls in force.
func (s *Store) loadLocked(ctx context.Context, key []byte) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	var all reading
	err := s.db.Read(ctx, func(tx *database.Tx) (err error) {
		all, err = readInForce(ctx, tx, time.Now())
		return err
	})
	if err != nil {
		return err
	}
	s.table.SetDigestKey(key)
	s.table.Replace(all.controls, time.Now())
	s.loaded = true
	s.digestKey = key
	s.seen = all.last
	if s.copy != nil {
		s.copy.rewrite(key, all.controls)
	}
	return nil
}

func (s *Store) applyLocked(changes reading) {
	now := time.Now()
	for _, c := range changes.controls {
		s.table.Apply(c, now)
	}
	s.seen = changes.last
	switch {
	case s.copy == nil || len(changes.controls) == 0:
	case s.copy.needsRewrite(s.table.Len()):
		s.copy.rewrite(s.digestKey, s.table.InForce(now, func(*controls.Control) bool { return true }))
	default:
		s.copy.add(changes.controls)
	}
}

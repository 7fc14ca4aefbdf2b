package controlstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/policy/controls"
)

// The reasons, besides a failure of the database, why a change is not made.
var (
	ErrFull       = fmt.Errorf("there are %d controls in force, which is the most", controls.Max)
	ErrKeyReused  = errors.New("this Idempotency-Key came with another control")
	ErrUnknown    = errors.New("there is no such control")
	ErrNotInForce = errors.New("the control has already ended")
)

// idLength gives an id 80 random bits.
const idLength = 16

// Once makes a control that is asked for twice only once. The zero value does not.
type Once struct {
	// Key is the caller's Idempotency-Key.
	Key string
	// Request is all that the caller asked for. Only its digest is kept.
	Request string
}

// Add stores a control, and puts it in force on this instance before it
// returns. build makes the control, once the table can make digests. If the
// control was made before under once.Key, Add returns that one.
func (s *Store) Add(ctx context.Context, once Once, build func() (*controls.Control, error)) (*controls.Control, error) {
	var added *controls.Control
	err := s.change(ctx, func(ctx context.Context, tx *database.Tx, number int64) (err error) {
		requestDigest := s.table.Digest(once.Request)
		if once.Key != "" {
			added, err = findRepeat(ctx, tx, once.Key, requestDigest)
			if added != nil || err != nil {
				return err
			}
		}
		added, err = build()
		if err != nil {
			return err
		}
		if added.Kind != controls.Reset && s.table.Len() >= controls.Max {
			return ErrFull
		}
		added.ID = strings.ToLower(rand.Text()[:idLength])
		added.Sequence = number
		return insert(ctx, tx, added, once.Key, requestDigest)
	})
	return added, err
}

// Revoke ends a control, on this instance before it returns.
func (s *Store) Revoke(ctx context.Context, id, by string) (*controls.Control, error) {
	var revoked *controls.Control
	err := s.change(ctx, func(ctx context.Context, tx *database.Tx, number int64) error {
		found, err := selectControls(ctx, tx, "WHERE id = $1", database.Text(id))
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return ErrUnknown
		}
		revoked = found[0]
		now := time.Now()
		if !revoked.InForce(now) {
			return ErrNotInForce
		}
		revoked.Revoked = now.Unix()
		revoked.RevokedBy = by
		const update = `UPDATE sluice_operator_actions SET revoked = $1, revoked_by = $2, changed = $3 WHERE id = $4`
		_, err = tx.ExecContext(ctx, update, revoked.Revoked, by, number, revoked.ID)
		return err
	})
	return revoked, err
}

// change runs write, which may use the next number for one row, and then
// applies to the table all that has changed.
func (s *Store) change(ctx context.Context, write func(ctx context.Context, tx *database.Tx, number int64) error) error {
	// A caller that hangs up must not leave it open whether the change was made.
	ctx = context.WithoutCancel(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refreshLocked(ctx); err != nil {
		return err
	}
	s.table.Sweep(time.Now())

	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var changes reading
	err := s.db.Write(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, "sluice controls"); err != nil {
			return err
		}
		last, err := lastChange(ctx, tx)
		if err != nil {
			return err
		}
		if err := write(ctx, tx, last+1); err != nil {
			return err
		}
		changes, err = readChanges(ctx, tx, s.seen)
		return err
	})
	if err != nil {
		return err
	}
	s.applyLocked(changes)
	return nil
}

package webhooks

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/database"
)

// The states of an event.
const (
	statePending   = "pending"
	stateDelivered = "delivered"
	stateAbandoned = "abandoned"
)

const (
	// claimSize is how many events an instance sends at once.
	claimSize = 32
	// claimTime is how long other instances leave a claimed event alone. It
	// outlasts the sending, and passes only if the claimant has died.
	claimTime = sendTimeout + databaseTimeout + 5*time.Second
	// keepAfterPeriod is how long an event is kept once its period has ended.
	// It is longer than retryFor, so that none is dropped while it is retried.
	keepAfterPeriod = 7 * 24 * time.Hour

	// outboxLock orders the writers, which could otherwise deadlock on rows.
	outboxLock = "outbox"
)

// An outbox is the events that all instances have made.
type outbox struct{ db *database.DB }

// A delivery is a claimed event, and what is to become of it.
type delivery struct {
	id, series, body string
	created          int64
	attempts         int

	state     string
	due       time.Time
	lastError string
}

func (o outbox) write(ctx context.Context, change func(context.Context, *database.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return o.db.Write(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, outboxLock); err != nil {
			return err
		}
		return change(ctx, tx)
	})
}

// add stores the events that no instance has stored yet.
func (o outbox) add(ctx context.Context, events []event, now time.Time) error {
	rows := make([][]any, len(events))
	for i, e := range events {
		rows[i] = []any{e.id, e.series, e.percent, e.body, now.Unix(), e.periodEnd, 0}
	}
	return o.write(ctx, func(ctx context.Context, tx *database.Tx) error {
		return tx.InsertAll(ctx, "sluice_outbox (id, series, threshold, body, created, period_end, due)", rows, "ON CONFLICT (id) DO NOTHING")
	})
}

// count returns how many events are pending, and whether any of them is due.
// Unlike claim it takes no lock.
func (o outbox) count(ctx context.Context, now time.Time) (pending int64, anyDue bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	var firstDue int64
	err = o.db.Read(ctx, func(tx *database.Tx) error {
		const query = `SELECT count(*), coalesce(min(due), 0) FROM sluice_outbox WHERE state = $1`
		return tx.QueryRowContext(ctx, query, statePending).Scan(&pending, &firstDue)
	})
	return pending, pending > 0 && firstDue <= now.Unix(), err
}

// claim takes events that are due: new ones first, and lower thresholds before higher.
func (o outbox) claim(ctx context.Context, now time.Time) ([]*delivery, error) {
	var claimed []*delivery
	err := o.write(ctx, func(ctx context.Context, tx *database.Tx) error {
		const query = `SELECT id, series, body, created, attempts FROM sluice_outbox
			WHERE state = $1 AND due <= $2 ORDER BY due, created, threshold LIMIT $3`
		var row delivery
		args := []any{statePending, now.Unix(), claimSize}
		err := tx.Each(ctx, query, args, []any{&row.id, &row.series, &row.body, &row.created, &row.attempts}, func() error {
			claimed = append(claimed, new(row))
			return nil
		})
		if err != nil {
			return err
		}
		for _, d := range claimed {
			if _, err := tx.ExecContext(ctx, `UPDATE sluice_outbox SET due = $1 WHERE id = $2`, now.Add(claimTime).Unix(), d.id); err != nil {
				return err
			}
		}
		return nil
	})
	return claimed, err
}

// finish stores what became of claimed events. It does not undo a delivery that
// another instance made after the claim had passed.
func (o outbox) finish(ctx context.Context, deliveries []*delivery) error {
	return o.write(ctx, func(ctx context.Context, tx *database.Tx) error {
		const update = `UPDATE sluice_outbox SET state = $1, attempts = $2, due = $3, last_error = $4 WHERE id = $5 AND state = $6`
		for _, d := range deliveries {
			_, err := tx.ExecContext(ctx, update, d.state, d.attempts, d.due.Unix(), database.Text(d.lastError), d.id, statePending)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// prune drops the events that can be neither sent nor made again.
func (o outbox) prune(ctx context.Context, now time.Time) error {
	return o.write(ctx, func(ctx context.Context, tx *database.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM sluice_outbox WHERE period_end < $1`, now.Add(-keepAfterPeriod).Unix())
		return err
	})
}

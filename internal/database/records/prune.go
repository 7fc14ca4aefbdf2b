package records

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/database"
)

const (
	// The most rows of refusals. Unknown callers have a bound of their own, so
	// that a flood of them cannot push out a customer's rows.
	maxClientRefusalRows  = 2_000_000
	maxUnknownRefusalRows = 200_000

	// pruneStep is how many seconds of refusals one transaction drops.
	pruneStep = 600
)

// prune drops what is older than the policy keeps, or beyond the bounds. It
// works in short transactions, so that batches can be delivered in between.
func (r *Recorder) prune(ctx context.Context, now time.Time) error {
	hoursFrom := r.calendar.dayStart(now.Add(-min(r.options.KeepHours, r.options.Keep))).Unix()
	daysFrom := r.calendar.dayStart(now.Add(-r.options.Keep)).Unix()
	refusalsFrom := now.Add(-r.options.KeepRefusals).Truncate(time.Minute).Unix()

	if err := r.rollUp(ctx, hoursFrom); err != nil {
		return err
	}
	if err := r.dropDays(ctx, daysFrom); err != nil {
		return err
	}
	if err := r.dropRefusals(ctx, refusalsFrom); err != nil {
		return err
	}
	return r.trimRefusals(ctx)
}

// dropOldest calls drop, each time in a new transaction, with the time that a
// query finds, for as long as that is before a limit.
func (r *Recorder) dropOldest(ctx context.Context, findOldest string, before int64, drop func(context.Context, *database.Tx, int64) error) error {
	for done := false; !done; {
		err := r.changeTables(ctx, func(ctx context.Context, tx *database.Tx) error {
			var oldest sql.NullInt64
			if err := tx.QueryRowContext(ctx, findOldest).Scan(&oldest); err != nil {
				return err
			}
			done = !oldest.Valid || oldest.Int64 >= before
			if done {
				return nil
			}
			return drop(ctx, tx, oldest.Int64)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// rollUp drops the hours of old days. Their sums are already in the days' own rows.
func (r *Recorder) rollUp(ctx context.Context, before int64) error {
	return r.dropOldest(ctx, `SELECT min(day) FROM sluice_ledger_hours`, before, func(ctx context.Context, tx *database.Tx, day int64) error {
		const oldestHour = `hour = (SELECT min(hour) FROM sluice_ledger_hours WHERE day = $1)`
		return execAll(ctx, tx, day,
			`UPDATE sluice_ledger_days SET rolled_up = 1 WHERE day = $1`,
			`DELETE FROM sluice_ledger WHERE day = $1 AND `+oldestHour,
			`DELETE FROM sluice_ledger_hours WHERE day = $1 AND `+oldestHour)
	})
}

func (r *Recorder) dropDays(ctx context.Context, before int64) error {
	return r.dropOldest(ctx, `SELECT min(day) FROM sluice_ledger_days`, before, func(ctx context.Context, tx *database.Tx, day int64) error {
		err := execAll(ctx, tx, day,
			`DELETE FROM sluice_ledger WHERE day = $1`,
			`DELETE FROM sluice_ledger_hours WHERE day = $1`,
			`DELETE FROM sluice_ledger_days WHERE day = $1`,
			`DELETE FROM sluice_writers WHERE seen < $1`,
			`DELETE FROM sluice_billing_days WHERE seen / 1000 < $1`)
		if err != nil {
			return err
		}
		return writeGap(ctx, tx, gap{kind: kindUsage, cause: causeExpired, to: r.calendar.dayEnd(time.Unix(day, 0)).Unix()})
	})
}

func (r *Recorder) dropRefusals(ctx context.Context, before int64) error {
	return r.dropOldest(ctx, `SELECT min(minute) FROM sluice_refusal_log`, before, func(ctx context.Context, tx *database.Tx, oldest int64) error {
		upTo := min(oldest+pruneStep, before)
		err := execAll(ctx, tx, upTo,
			`DELETE FROM sluice_refusal_log WHERE minute < $1`,
			// The gap below covers these.
			`DELETE FROM sluice_gaps WHERE kind = '`+kindRefusals+`' AND to_time <= $1`)
		if err != nil {
			return err
		}
		return writeGap(ctx, tx, gap{kind: kindRefusals, cause: causeExpired, to: upTo})
	})
}

// trimRefusals drops the oldest rows of the clients that hold more than their share.
func (r *Recorder) trimRefusals(ctx context.Context) error {
	rows := make(map[string]int64)
	err := r.db.Read(ctx, func(tx *database.Tx) error {
		var client string
		var count int64
		return tx.Each(ctx, `SELECT client, count(*) FROM sluice_refusal_log GROUP BY client`, nil, []any{&client, &count}, func() error {
			rows[client] = count
			return nil
		})
	})
	if err != nil {
		return err
	}
	if rows[""] > r.maxUnknownRefusalRows {
		if err := r.trimClient(ctx, "", r.maxUnknownRefusalRows); err != nil {
			return err
		}
	}
	delete(rows, "")
	share := fairShare(slices.Collect(maps.Values(rows)), r.maxClientRefusalRows)
	for client, count := range rows {
		if count <= share {
			continue
		}
		if err := r.trimClient(ctx, client, share); err != nil {
			return err
		}
	}
	return nil
}

// fairShare returns the most that any one of counts may keep, so that together they fit in total.
func fairShare(counts []int64, total int64) int64 {
	slices.Sort(counts)
	left := total
	for i, count := range counts {
		share := left / int64(len(counts)-i)
		if count > share {
			return share
		}
		left -= count
	}
	return total
}

// trimClient drops a client's oldest minutes, until it has at most keep rows.
func (r *Recorder) trimClient(ctx context.Context, client string, keep int64) error {
	return r.changeTables(ctx, func(ctx context.Context, tx *database.Tx) error {
		var newestDropped int64
		err := tx.QueryRowContext(ctx, `SELECT minute FROM sluice_refusal_log WHERE client = $1 ORDER BY minute DESC LIMIT 1 OFFSET $2`,
			client, keep).Scan(&newestDropped)
		if errors.Is(err, sql.ErrNoRows) {
			return nil // another instance was first
		}
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM sluice_refusal_log WHERE client = $1 AND minute <= $2`, client, newestDropped); err != nil {
			return err
		}
		return writeGap(ctx, tx, gap{kind: kindRefusals, cause: causeTrimmed, client: client, to: newestDropped + 60})
	})
}

// execAll runs statements that each take the same one argument.
func execAll(ctx context.Context, tx *database.Tx, arg any, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement, arg); err != nil {
			return err
		}
	}
	return nil
}

package records

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/sluice/sluice/internal/database"
)

// deliverTimeout bounds the delivery of one batch.
const deliverTimeout = 15 * time.Second

// deliver moves the batches that wait in the spool to the database, oldest first.
func (r *Recorder) deliver(ctx context.Context) error {
	if err := r.delivering.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.delivering.Release(1)

	for _, e := range r.spool.waiting() {
		if err := r.deliverEntry(ctx, e); err != nil {
			return errors.Join(err, r.spool.compact())
		}
		r.spool.replace([]*entry{e})
		r.unfolded.Store(true)
	}
	return nil
}

// deliverEntry may be repeated. The batch is stored only if its sequence number
// is above the last one of its writer, which the same transaction raises.
func (r *Recorder) deliverEntry(ctx context.Context, e *entry) error {
	data, err := r.spool.read(e)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	damaged := !intact(data)
	if damaged {
		notice := batch{gaps: damagedGaps(e.firstCut-1, e.lastCut)}
		data = notice.encode()
	}

	ctx, cancel := context.WithTimeout(ctx, deliverTimeout)
	defer cancel()
	isNew := false
	err = r.db.Write(ctx, func(tx *database.Tx) error {
		result, err := tx.ExecContext(ctx, `
			INSERT INTO sluice_writers AS kept (writer, sequence, seen) VALUES ($1, $2, $3)
			ON CONFLICT (writer) DO UPDATE SET sequence = excluded.sequence, seen = excluded.seen
			WHERE kept.sequence < excluded.sequence`,
			e.writer, e.last, time.Now().Unix())
		if err != nil {
			return err
		}
		raised, err := result.RowsAffected()
		if err != nil || raised == 0 {
			return err
		}
		isNew = true
		_, err = tx.ExecContext(ctx, `INSERT INTO sluice_batches (format, cut, data) VALUES ($1, $2, $3)`, batchFormat, e.lastCut, data)
		return err
	})
	if err == nil && isNew && damaged {
		r.damaged.Add(1)
		r.options.Log.Error("a file of records in data_dir was damaged or removed, so they are lost", "file", e.fileName())
	}
	return err
}

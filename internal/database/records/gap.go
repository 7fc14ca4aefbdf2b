package records

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/database"
)

// The kinds of record.
const (
	kindUsage    = "usage"
	kindRefusals = "refusals"
)

// The causes of a gap.
const (
	causeOverflow = "overflow" // the spool was full
	causeDamaged  = "damaged"  // a batch could not be read back
	causeExpired  = "expired"  // older than the policy keeps
	causeTrimmed  = "trimmed"  // one client's oldest refusals, at the bound on rows
)

// A gap is a time for which records are known to be missing.
type gap struct {
	kind, cause string
	// client is whose refusals were trimmed. Other gaps concern every client.
	client   string
	from, to int64
	// count is how many requests are missing, or 0 if that is not known.
	count int64
}

// widen makes g cover another gap too. A zero gap covers nothing.
func (g *gap) widen(other gap) {
	if other.to == 0 {
		return
	}
	if g.to == 0 {
		*g = other
		return
	}
	g.from = min(g.from, other.from)
	g.to = max(g.to, other.to)
	g.count += other.count
}

// usageGap returns the hours whose usage would be incomplete without a batch.
func usageGap(b *batch, calendar calendar) gap {
	var hours gap
	for _, a := range b.activities {
		for _, row := range a.usage.rows {
			lost := gap{kind: kindUsage, cause: causeOverflow, from: row.hour, to: row.hour}
			if row.rule == "" {
				lost.count = row.counts.Requests + row.counts.Refused
			}
			hours.widen(lost)
		}
	}
	if hours.to != 0 {
		hours.to = calendar.hourEnd(time.Unix(hours.to, 0)).Unix()
	}
	return hours
}

// refusalsGap returns the minutes whose refusals would be incomplete without a batch.
func refusalsGap(b *batch) gap {
	var minutes gap
	for _, a := range b.activities {
		for _, row := range a.refusals.rows {
			minutes.widen(gap{kind: kindRefusals, cause: causeOverflow, from: row.minute, to: row.minute + 60, count: row.count})
		}
	}
	return minutes
}

// damagedGaps stands for a batch of which only the time of its cut is known.
func damagedGaps(from, cut int64) []gap {
	return []gap{
		{kind: kindUsage, cause: causeDamaged, from: from, to: cut + 1},
		{kind: kindRefusals, cause: causeDamaged, from: from, to: cut + 1},
	}
}

func writeGap(ctx context.Context, tx *database.Tx, g gap) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO sluice_gaps AS kept (kind, cause, client, from_time, to_time, count) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (kind, cause, client, from_time) DO UPDATE SET count = kept.count + excluded.count, `+keepLarger("to_time"),
		g.kind, g.cause, g.client, g.from, g.to, g.count)
	return err
}

// isComplete reports whether no record of a kind is known to be missing in a time.
func isComplete(ctx context.Context, tx *database.Tx, kind string, during span, client *string) (bool, error) {
	var where conditions
	where.add("kind = %s", kind)
	where.add("from_time < %s", during.to)
	where.add("to_time > %s", during.from)
	if client != nil {
		where.add("(cause <> '"+causeTrimmed+"' OR client = %s)", storable(*client))
	}
	var gaps int
	err := tx.QueryRowContext(ctx, "SELECT count(*) FROM sluice_gaps WHERE "+where.String(), where.args...).Scan(&gaps)
	return gaps == 0, err
}

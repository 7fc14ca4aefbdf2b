package records

import (
	"context"
	"maps"
	"time"

	"github.com/sluice/sluice/internal/database"
)

// longestDay is in seconds, and allows for a change of the clocks.
const longestDay = 26 * 3600

// A period is one hour of the ledger, or a whole day.
type period struct {
	day, hour int64
}

func (p period) start() int64 { return max(p.day, p.hour) }

// coverage returns the time that the report covers: what was asked for,
// widened to the hours or days that the ledger has.
func (s *summing) coverage(ctx context.Context, tx *database.Tx) (span, error) {
	q := s.query
	if q.Period != "" {
		var err error
		if s.billing, err = loadBillingPeriods(ctx, tx, q, s.calendar); err != nil {
			return span{}, err
		}
		return s.billing.all, nil
	}

	from, to := q.From, q.To
	if to.IsZero() {
		latest := q.Now
		if from.After(latest) {
			latest = from
		}
		to = time.Unix(s.calendar.month(latest).to, 0)
	}
	last := to.Add(-time.Nanosecond)
	if from.IsZero() {
		from = time.Unix(s.calendar.month(last).from, 0)
	}

	covered := span{s.calendar.hourStart(from).Unix(), s.calendar.hourEnd(last).Unix()}
	var lastRolledUp int64
	err := tx.QueryRowContext(ctx, `SELECT coalesce(max(day), 0) FROM sluice_ledger_days WHERE rolled_up = 1`).Scan(&lastRolledUp)
	if err != nil || lastRolledUp == 0 {
		return covered, err
	}
	hoursFrom := s.calendar.dayEnd(time.Unix(lastRolledUp, 0))
	if from.Before(hoursFrom) {
		covered.from = s.calendar.dayStart(from).Unix()
	}
	if last.Before(hoursFrom) {
		covered.to = s.calendar.dayEnd(last).Unix()
	}
	return covered, nil
}

// periodsIn chooses the fewest periods that make up a time. Each hour belongs
// to one day, and a rolled-up day to the time that holds its start, so nothing
// is counted twice even if the time zone was changed.
func (s *summing) periodsIn(ctx context.Context, tx *database.Tx, covered span) ([]period, error) {
	type ledgerDay struct {
		start    int64
		date     string
		rolledUp bool
		hours    []int64
	}
	var days []*ledgerDay
	var row ledgerDay
	var hour int64
	err := tx.Each(ctx, `
		SELECT d.day, d.date, d.rolled_up, coalesce(h.hour, 0)
		FROM sluice_ledger_days d LEFT JOIN sluice_ledger_hours h ON h.day = d.day
		WHERE d.day > $1 AND d.day < $2 ORDER BY 1, 4`,
		[]any{covered.from - longestDay, covered.to}, []any{&row.start, &row.date, &row.rolledUp, &hour}, func() error {
			if len(days) == 0 || days[len(days)-1].start != row.start {
				days = append(days, new(row))
			}
			day := days[len(days)-1]
			day.hours = append(day.hours, hour)
			return nil
		})
	if err != nil {
		return nil, err
	}

	var periods []period
	for _, day := range days {
		whole := period{day.start, wholeDay}
		switch {
		case day.rolledUp && !covered.holds(day.start):
		case day.rolledUp && s.by(ByHour):
			return nil, queryErrorf("the hours of %s are rolled up, as records.keep_hours says; write day in by, or a later from", day.date)
		case day.rolledUp:
			periods = append(periods, whole)
		case !s.by(ByHour) && covered.holds(day.start) && covered.holds(day.hours[len(day.hours)-1]):
			periods = append(periods, whole)
		default:
			for _, hour := range day.hours {
				if covered.holds(hour) {
					periods = append(periods, period{day.start, hour})
				}
			}
		}
	}
	return periods, nil
}

// billingPeriods has one billing period of each client.
type billingPeriods struct {
	days  map[string]int // of clients; one that is missing has day 1
	byDay [32]span
	// all holds the period of every client that the report can name.
	all span
}

func (b *billingPeriods) of(client string) span {
	return b.byDay[min(max(b.days[client], 1), 31)]
}

func loadBillingPeriods(ctx context.Context, tx *database.Tx, q ReportQuery, calendar calendar) (*billingPeriods, error) {
	b := &billingPeriods{days: make(map[string]int)}
	before := 0
	if q.Period == Previous {
		before = 1
	}
	for day := 1; day <= 31; day++ {
		b.byDay[day] = calendar.billingPeriod(q.Now, day, before)
	}

	var where conditions
	where.add("billing_day > %s", 1)
	where.addFilter("client", q.Client)
	var client string
	var day int
	err := tx.Each(ctx, "SELECT client, billing_day FROM sluice_billing_days WHERE "+where.String(), where.args, []any{&client, &day}, func() error {
		b.days[client] = day
		return nil
	})
	if err != nil {
		return nil, err
	}
	maps.Copy(b.days, q.BillingDays)

	if q.Client != nil {
		b.all = b.of(*q.Client)
		return b, nil
	}
	b.all = b.byDay[1]
	for client := range b.days {
		billed := b.of(client)
		b.all = span{min(b.all.from, billed.from), max(b.all.to, billed.to)}
	}
	return b, nil
}

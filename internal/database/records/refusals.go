package records

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/database"
)

const (
	defaultRefusals = 100
	maxRefusals     = 10_000
	// around is how far to each side of "at" a search reaches. Clocks and memories differ.
	around = 5 * time.Minute
)

// A RefusalQuery searches the refusals. By default it covers all that are kept.
type RefusalQuery struct {
	Filter
	Address   netip.Addr
	RequestID string
	// Max is the most rows to return, or 0 for the default.
	Max int
}

// Refusals is the answer to a RefusalQuery, newest first.
type Refusals struct {
	Refusals []Refusal `json:"refusals"`
	// More says that older rows match too.
	More     bool   `json:"more"`
	Timezone string `json:"timezone"`
	// Shared and Complete are as in a Report.
	Shared   bool `json:"shared"`
	Complete bool `json:"complete"`
	// Note says why a search that found nothing may have missed.
	Note string `json:"note,omitempty"`
}

// A Refusal stands for Count requests that were refused alike within one minute.
type Refusal struct {
	// Time is that of the first, and LastTime that of the last.
	Time     int64  `json:"time"`
	LastTime int64  `json:"last_time"`
	Client   string `json:"client"`
	Tenant   string `json:"tenant"`
	// Address is empty if it is not known, or if the row stands for many.
	Address string `json:"address"`
	Rule    string `json:"rule"`
	Limit   string `json:"limit"`
	Status  int    `json:"status"`
	Code    string `json:"code"`
	// Degraded says that the shared store did not answer, so a failure mode decided.
	Degraded   bool     `json:"degraded"`
	RequestIDs []string `json:"request_ids"`
	Count      int64    `json:"count"`
}

// ParseRefusals reads the parameters of GET /v1/refusals. Its errors are QueryErrors.
func (r *Recorder) ParseRefusals(values url.Values, now time.Time) (RefusalQuery, error) {
	filter, err := r.calendar.parseFilter(values, now, "at", "address", "request_id", "n")
	if err != nil {
		return RefusalQuery{}, err
	}
	q := RefusalQuery{Filter: filter, RequestID: strings.TrimSpace(values.Get("request_id"))}
	if text := strings.TrimSpace(values.Get("address")); text != "" {
		if q.Address, err = netip.ParseAddr(text); err != nil {
			return RefusalQuery{}, queryErrorf("address: %.60q is not an IP address; write one such as 203.0.113.7", text)
		}
	}
	if text := values.Get("n"); text != "" {
		if q.Max, err = strconv.Atoi(text); err != nil || q.Max < 1 || q.Max > maxRefusals {
			return RefusalQuery{}, queryErrorf("n: %.40q is not a number of rows; write one from 1 to %d", text, maxRefusals)
		}
	}

	text := strings.TrimSpace(values.Get("at"))
	if text == "" {
		return q, nil
	}
	if !q.From.IsZero() || !q.To.IsZero() {
		return RefusalQuery{}, queryErrorf("at cannot be combined with from or to; keep one or the other")
	}
	at, err := r.calendar.parseTime("at", text, now)
	if err != nil {
		return RefusalQuery{}, queryErrorf("at: %.40q is not a time; write one such as 14:03, 2024-03-01T14:03:00Z, or a date", text)
	}
	if _, err := time.Parse(time.DateOnly, text); err == nil {
		q.From, q.To = at, r.calendar.dayEnd(at)
	} else {
		q.From, q.To = at.Add(-around), at.Add(around+time.Minute)
	}
	return q, nil
}

// Refusals searches the refusals.
func (r *Recorder) Refusals(ctx context.Context, q RefusalQuery) (*Refusals, error) {
	if err := r.Flush(ctx); err != nil {
		return nil, err
	}
	during := span{time.Now().Add(-r.options.KeepRefusals).Unix(), math.MaxInt64}
	if !q.To.IsZero() {
		during = span{0, q.To.Unix()}
	}
	if !q.From.IsZero() {
		during.from = q.From.Unix()
	}
	limit := cmp.Or(q.Max, defaultRefusals)

	found := &Refusals{Timezone: r.calendar.zone.String(), Shared: r.db.Shared()}
	err := r.db.Read(ctx, func(tx *database.Tx) error {
		var err error
		if found.Complete, err = isComplete(ctx, tx, kindRefusals, during, q.Client); err != nil {
			return err
		}
		found.Refusals, err = searchRefusals(ctx, tx, q, during, limit+1)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(found.Refusals) > limit {
		found.Refusals = found.Refusals[:limit]
		found.More = true
	}
	switch {
	case len(found.Refusals) > 0:
	case q.RequestID != "":
		found.Note = fmt.Sprintf("No refusal that is kept has this request id. Repeats are merged, and a merged row keeps only "+
			"its first %d ids, so the request may still have been refused. Search by client and time.", maxRequestIDs)
	case q.Address.IsValid():
		found.Note = "No refusal that is kept has this address. During a flood from many addresses, some are kept without theirs."
	case q.Client != nil && *q.Client != "":
		found.Note = "No refusal that is kept names this client. Instance rules and blocked addresses refuse " +
			"before the client is known, as does a wrong API key. Search by address too."
	}
	return found, nil
}

func searchRefusals(ctx context.Context, tx *database.Tx, q RefusalQuery, during span, limit int) ([]Refusal, error) {
	var where conditions
	where.add("minute > %s", during.from-60)
	where.add("minute < %s", during.to)
	where.add("last_time >= %s", during.from)
	where.add("first_time < %s", during.to)
	where.addFilter("client", q.Client)
	where.addFilter("tenant", q.Tenant)
	if q.Rule != "" {
		where.addFilter("rule", &q.Rule)
	}
	if q.Address.IsValid() {
		where.addFilter("address", new(q.Address.Unmap().String()))
	}
	id := storableID(q.RequestID)
	if id != "" {
		// Unlike LIKE, this has no wildcards and heeds case in both databases.
		where.add("replace(' ' || request_ids, %s, '') <> ' ' || request_ids", " "+id+" ")
	}

	refusals := []Refusal{}
	var row Refusal
	var ids string
	query := fmt.Sprintf(`
		SELECT first_time, last_time, client, tenant, address, rule, limit_name, status, code, degraded, count, request_ids
		FROM sluice_refusal_log WHERE %s
		ORDER BY minute DESC, first_time DESC, client, address, rule, limit_name, degraded LIMIT %d`, where.String(), limit)
	targets := []any{&row.Time, &row.LastTime, &row.Client, &row.Tenant, &row.Address, &row.Rule, &row.Limit, &row.Status, &row.Code, &row.Degraded, &row.Count, &ids}
	err := tx.Each(ctx, query, where.args, targets, func() error {
		kept := strings.Split(ids, " ")
		kept = kept[:len(kept)-1] // the last id is followed by a space too
		row.RequestIDs = kept[:min(len(kept), maxRequestIDs)]
		if id == "" || slices.Contains(row.RequestIDs, id) {
			refusals = append(refusals, row)
		}
		return nil
	})
	return refusals, err
}

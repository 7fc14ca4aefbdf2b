// Package replay tries a policy on logged traffic. The requests take the path of
// production, through package rules, on a memory store that keeps the log's time.
package replay

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/replay/accesslog"
)

// Options says how to read the logs and what to find out.
type Options struct {
	Format accesslog.Format
	Fields map[string]string
	// KnownGood, if set, adds the false-positive rate.
	KnownGood *KnownGood
	// Compare also replays the policy under each algorithm.
	Compare bool
	// Peaks measures each client's peak rates, for the charts.
	Peaks bool
	// Progress is a terminal to show progress on, or nil.
	Progress io.Writer
}

// Run replays the inputs against the policy. It opens no connection.
func Run(ctx context.Context, policy *config.Policy, inputs []accesslog.Input, o Options) (*Report, error) {
	return run(ctx, policy, inputs, o, "Replaying")
}

func run(ctx context.Context, policy *config.Policy, inputs []accesslog.Input, o Options, verb string) (*Report, error) {
	variants := []variant{{policy: offline(policy)}}
	if o.Compare {
		variants = append(variants, variantsOf(variants[0].policy)...)
	}
	reading := accesslog.Options{Format: o.Format, Fields: o.Fields, Headers: wantedHeaders(policy), NeedRequest: needsRequest(policy)}
	var trials []*trial
	for i, v := range variants {
		t, err := newTrial(ctx, v.policy, reading.Headers, newTally(o.KnownGood, o.Peaks && i == 0))
		if err != nil {
			return nil, err
		}
		defer t.close()
		trials = append(trials, t)
	}
	first := trials[0]
	first.gaps = newGaps(policy)

	shown := newProgress(o.Progress, verb, inputs)
	defer shown.clear()
	var stats accesslog.Stats
	err := accesslog.Read(ctx, inputs, reading, func(batch accesslog.Batch) error {
		for _, t := range trials {
			for i := range batch.Records {
				if err := t.replay(ctx, &batch.Records[i]); err != nil {
					return err
				}
			}
		}
		stats = batch.Stats
		shown.update(first.tally.totals.Requests, stats.Bytes)
		return nil
	})
	if err != nil {
		return nil, err
	}

	report := first.tally.report(first.generation)
	report.Skipped, report.Late = stats.Skipped, stats.Late
	report.SkippedLines = append([]accesslog.Skip{}, stats.Skips...)
	report.Notes = append(first.gaps.notes(), inputNotes(stats, report)...)
	if evicted := first.store.Stats().Evicted; evicted > 0 {
		report.note(NoteMemory, "The store reached its memory cap and forgot %s early, so refusals may be too few. Raise store.max_memory.", plural(evicted, "count"))
	}
	for i, t := range trials[1:] {
		report.Compare = append(report.Compare, Comparison{t.tally.sum(), variants[i+1].kind.String()})
		if caveat := variants[i+1].caveat; caveat != "" {
			report.note(NoteCompare, "%s", caveat)
		}
	}
	return report, nil
}

// offline leaves out what a log cannot answer. A token is not checked, as it
// would be judged by today's clock, and a caller whose key was not logged is not turned away.
func offline(p *config.Policy) *config.Policy {
	copied := *p
	copied.Clients.Lookup, copied.Clients.JWT, copied.Clients.Unknown = nil, nil, config.UnknownAnonymous
	return &copied
}

func inputNotes(stats accesslog.Stats, r *Report) []Note {
	var notes Report
	if stats.Late > 0 {
		notes.note(NoteInput, "%s came too far out of order to be sorted (over %s and %s lines late) and took a later time, "+
			"which adds refusals. Give each log as a file of its own, in place of joining them.",
			plural(stats.Late, "line"), plural(int64(accesslog.Window/time.Minute), "minute"), grouped(accesslog.MinHeld))
	}
	for _, name := range stats.Empty {
		notes.note(NoteInput, "%s is empty.", name)
	}
	if r.KnownGood != nil && r.KnownGood.Requests == 0 {
		notes.note(NoteInput, "No known-good client appears in the log, so there is no false-positive rate.")
	}
	return notes.Notes
}

func (r *Report) note(kind NoteKind, format string, args ...any) {
	r.Notes = append(r.Notes, Note{Kind: kind, Message: fmt.Sprintf(format, args...)})
}

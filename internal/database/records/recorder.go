// Package records keeps the ledger of usage and the log of refusals, and answers
// questions about them.
//
// A request's Record passes through four stages:
//
//	tally   sums in memory, on the path of the request
//	spool   a batch of those sums, cut more than once a second, in a file
//	batch   the same bytes as one row of the database, delivered exactly once
//	tables  the sum of all batches, which reports and views read
//
// Writing a row for each active client every second would cost more than serving
// them. So batches are folded into the tables only as often as that is cheap,
// and always before a question is answered.
package records

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/observe"
)

const (
	// cutEvery leaves time to write a batch, so that a kill loses under a second.
	cutEvery   = 800 * time.Millisecond
	pruneEvery = 10 * time.Minute
	// A fold is followed by a pause for each row that it wrote, about a hundred
	// times what the row cost, up to maxFoldPause.
	foldPausePerRow = time.Millisecond
	maxFoldPause    = time.Minute
	// closeTimeout is how long a stop waits for the database.
	closeTimeout = 5 * time.Second
)

// Options are the settings of a Recorder.
type Options struct {
	// Dir is the data directory. Without one, batches wait in memory.
	Dir string
	// Timezone is where days and months begin.
	Timezone *time.Location
	// Keep is for days of usage, and KeepHours for their hours.
	Keep, KeepHours, KeepRefusals time.Duration
	Log                           *slog.Logger
}

// A Recorder is the observe.Sink that keeps records. Run must be called for
// them to be written as they come, and Close after the last request.
type Recorder struct {
	options  Options
	db       *database.DB
	calendar calendar
	tally    *tally
	spool    *spool

	maxClientRefusalRows, maxUnknownRefusalRows int64

	// cutting guards pushes to the spool, and the losses that no batch has told of yet.
	cutting                 sync.Mutex
	lostUsage, lostRefusals gap
	lastBatchSize           int

	delivering *semaphore.Weighted
	// unfolded is set while the database may hold batches of this instance.
	unfolded atomic.Bool

	failing                                atomic.Bool
	usageDropped, refusalsDropped, damaged atomic.Int64
}

// Open returns a recorder. It does not use the database yet.
func Open(db *database.DB, options Options) (*Recorder, error) {
	dir := ""
	if options.Dir != "" {
		dir = filepath.Join(options.Dir, "spool")
	}
	spool, err := openSpool(dir, options.Log)
	if err != nil {
		return nil, fmt.Errorf("cannot keep records in data_dir: %w", err)
	}
	calendar := calendar{options.Timezone}
	r := &Recorder{
		options:               options,
		db:                    db,
		calendar:              calendar,
		tally:                 newTally(calendar),
		spool:                 spool,
		maxClientRefusalRows:  maxClientRefusalRows,
		maxUnknownRefusalRows: maxUnknownRefusalRows,
		delivering:            semaphore.NewWeighted(1),
	}
	r.unfolded.Store(true) // an earlier process may have left some
	return r, nil
}

// Decided does nothing: an admitted request may yet be shed, or fail.
func (r *Recorder) Decided(*observe.Record) {}

// Finished records a request. One that no rule may count, such as a preflight, is not usage.
func (r *Recorder) Finished(record *observe.Record) {
	if record.Uncounted && record.Outcome.Admitted() {
		return
	}
	r.tally.add(record)
}

// Run writes records until ctx ends. Each stage has a goroutine, so that a slow
// database holds up no cut, and a long fold no delivery.
func (r *Recorder) Run(ctx context.Context) {
	wasCut := make(chan struct{}, 1)
	wasDelivered := make(chan struct{}, 1)
	var stages sync.WaitGroup
	stages.Go(func() { r.keepCutting(ctx, wasCut) })
	stages.Go(func() { r.keepDelivering(ctx, wasCut, wasDelivered) })
	stages.Go(func() { r.keepFolding(ctx, wasDelivered) })
	stages.Wait()
}

func (r *Recorder) keepCutting(ctx context.Context, wasCut chan<- struct{}) {
	cuts := time.NewTicker(cutEvery)
	defer cuts.Stop()
	minutes := time.NewTicker(time.Minute)
	defer minutes.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-cuts.C:
			r.cut()
			signal(wasCut)
		case now := <-minutes.C:
			r.tally.forgetIdle(now)
		}
	}
}

func (r *Recorder) keepDelivering(ctx context.Context, wasCut <-chan struct{}, wasDelivered chan<- struct{}) {
	for await(ctx, wasCut) {
		err := r.deliver(ctx)
		if ctx.Err() != nil {
			return
		}
		wasFailing := r.failing.Swap(err != nil)
		switch {
		case err != nil && !wasFailing:
			r.options.Log.Warn("the database does not take records, so they wait", "database", r.db.String(), "error", err)
		case err == nil && wasFailing:
			r.options.Log.Info("the database takes records again", "database", r.db.String())
		}
		if err == nil {
			signal(wasDelivered)
		}
	}
}

func (r *Recorder) keepFolding(ctx context.Context, wasDelivered <-chan struct{}) {
	var nextFold, nextPrune time.Time
	for await(ctx, wasDelivered) {
		now := time.Now()
		if now.After(nextFold) && r.unfolded.Swap(false) {
			rows, err := r.fold(ctx)
			nextFold = now.Add(min(time.Duration(rows)*foldPausePerRow, maxFoldPause))
			if err != nil {
				r.unfolded.Store(true)
				nextFold = now.Add(maxFoldPause / 4)
				r.warn(ctx, "cannot sum records into the ledger; they are kept, and it will be tried again", err)
				continue
			}
		}
		if now.After(nextPrune) {
			nextPrune = now.Add(pruneEvery)
			if err := r.prune(ctx, now); err != nil {
				r.warn(ctx, "cannot drop old records; it will be tried again", err)
			}
		}
	}
}

// warn logs an error, unless stopping caused it.
func (r *Recorder) warn(ctx context.Context, message string, err error) {
	if ctx.Err() == nil {
		r.options.Log.Warn(message, "error", err)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await waits for a signal. It returns false if ctx ends first.
func await(ctx context.Context, c <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-c:
		return true
	}
}

// cut moves the tally into the spool. What does not fit is counted as lost.
func (r *Recorder) cut() {
	r.cutting.Lock()
	defer r.cutting.Unlock()

	e := newEncoder(r.lastBatchSize + r.lastBatchSize/8)
	r.tally.cut(e)
	r.lastBatchSize = len(e.data)
	if r.spool.halfFull() {
		e = r.withoutRefusals(e) // the rest of the room is for usage, which is billed
	}
	for _, lost := range []gap{r.lostUsage, r.lostRefusals} {
		if lost.to != 0 {
			e.gap(lost)
		}
	}
	if e.empty() {
		return
	}
	if r.spool.push(e.finish()) {
		r.lostUsage, r.lostRefusals = gap{}, gap{}
		return
	}
	dropped := e.batch()
	r.loseRefusals(dropped)
	r.loseUsage(dropped)
}

// The caller of these three holds r.cutting.

func (r *Recorder) withoutRefusals(e *encoder) *encoder {
	b := e.batch()
	r.loseRefusals(b)
	for _, a := range b.activities {
		a.refusals.rows = nil
	}
	return &encoder{data: b.encode()}
}

func (r *Recorder) loseRefusals(b *batch) {
	if lost := refusalsGap(b); lost.to != 0 {
		r.lostRefusals.widen(lost)
		r.refusalsDropped.Add(lost.count)
		r.options.Log.Warn("records of refusals are lost, since too many records wait for the database", "refusals", lost.count)
	}
}

func (r *Recorder) loseUsage(b *batch) {
	if lost := usageGap(b, r.calendar); lost.to != 0 {
		r.lostUsage.widen(lost)
		r.usageDropped.Add(lost.count)
		r.options.Log.Error("records of usage are lost, since too many records wait for the database", "requests", lost.count)
	}
}

// Flush brings the tables up to date with every request that has finished on
// this instance, and with every batch that the others have delivered.
func (r *Recorder) Flush(ctx context.Context) error {
	r.cut()
	if err := r.deliver(ctx); err != nil {
		return err
	}
	// A full spool had no room for the batch that tells of its losses.
	r.cutting.Lock()
	untold := r.lostUsage.to != 0 || r.lostRefusals.to != 0
	r.cutting.Unlock()
	if untold {
		r.cut()
		if err := r.deliver(ctx); err != nil {
			return err
		}
	}
	_, err := r.fold(ctx)
	return err
}

// Close writes what is left. Run must have returned. It fails only if records are lost.
func (r *Recorder) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := r.Flush(ctx)
	waiting, _, inMemory := r.spool.size()
	switch {
	case inMemory > 0:
		return errors.Join(errors.New("records that the database did not take are lost; a data_dir with room would have kept them"), err)
	case waiting > 0:
		r.options.Log.Warn("records wait in data_dir until the next start", "batches", waiting, "error", err)
	}
	return nil
}

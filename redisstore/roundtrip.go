package redisstore

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// A run is one run of the script, and the requests that it decides.
type run struct {
	requests []*request
	calls    redisscript.Batch
	script   *redisscript.Script
	cmd      once
}

// once is a command that go-redis does not send again when the connection
// fails: the script may have run, and would charge twice.
type once struct{ *redis.SliceCmd }

func (once) NoRetry() bool { return true }

// exchange makes one round trip, and answers every request of the batch.
func (n *node) exchange(batch []*request, deadline time.Time) {
	began := time.Now()
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	runs := n.plan(ctx, batch)
	n.execute(ctx, runs)

	// A script that the server has forgotten did not run, so it is safe to send.
	var unknown []*run
	for _, run := range runs {
		if err := run.cmd.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			args := run.cmd.Args()
			args[0], args[1] = "eval", run.script.Source
			run.cmd = once{redis.NewSliceCmd(ctx, args...)}
			unknown = append(unknown, run)
		}
	}
	n.execute(ctx, unknown)

	event := sluice.StoreEvent{Took: time.Since(began)}
	if event.Took > n.timeout {
		event.Err = errTimeout
	}
	for _, run := range runs {
		err := run.cmd.Err()
		if err == nil {
			err = n.deliver(run, began)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
			err = errTimeout
		}
		if err != nil && !redis.IsTryAgainError(err) {
			event.Err = err
		}
		for _, req := range run.requests {
			req.err = err
			req.done <- struct{}{}
		}
	}
	if n.running.Err() == nil {
		n.report(event)
	}
}

// plan divides a batch into runs. A single server takes it in one. On a Cluster
// only calls with the same keys share a run, which keeps each within one slot,
// and in one piece while the slot moves.
func (n *node) plan(ctx context.Context, batch []*request) []*run {
	runs := []*run{{requests: batch}}
	if n.cluster != nil {
		runs = nil
		for _, req := range batch {
			i := slices.IndexFunc(runs, func(r *run) bool { return r.requests[0].SharesKeys(req.Call) })
			if i < 0 {
				i, runs = len(runs), append(runs, &run{})
			}
			runs[i].requests = append(runs[i].requests, req)
		}
	}
	var now int64
	if n.clock != nil {
		now = n.clock().UnixMicro()
	}
	for _, run := range runs {
		run.calls = make(redisscript.Batch, len(run.requests))
		for i, req := range run.requests {
			run.calls[i] = req.Call
		}
		var args []any
		args, run.script = run.calls.Command(&n.scripts, now)
		run.cmd = once{redis.NewSliceCmd(ctx, args...)}
	}
	return runs
}

// execute leaves a reply or an error in the command of each run.
func (n *node) execute(ctx context.Context, runs []*run) {
	if len(runs) == 1 {
		_ = n.client.Process(ctx, runs[0].cmd)
	} else if len(runs) > 1 {
		pipeline := n.client.Pipeline()
		for _, run := range runs {
			_ = pipeline.Process(ctx, run.cmd)
		}
		_, _ = pipeline.Exec(ctx)
	}
}

func (n *node) deliver(run *run, began time.Time) error {
	now, err := run.calls.Deliver(run.cmd.Val())
	if err != nil {
		return err
	}
	n.clockOffset.Store(now - began.UnixMicro())
	if n.cluster != nil && !n.slotsKnown.Load() {
		n.slotsKnown.Store(true)
	}
	return nil
}

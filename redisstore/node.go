package redisstore

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store/redisscript"
)

const (
	// queueSize is how many calls may wait for one server. More fail at once.
	queueSize = 8192
	// senders is how many batches may be in flight to one server. With two,
	// Redis works on one while this process deals with the other.
	senders = 2
)

// A lane is the way to one server: a queue, its senders and a breaker. Each node
// of a Cluster has its own, so that one that hangs holds up no other.
type lane struct {
	*remote
	node    string // the address of a Cluster node, or empty
	queue   chan *request
	breaker breaker
	// inFlight counts the round trips under way.
	inFlight atomic.Int32
}

func newLane(r *remote, node string) *lane {
	return &lane{remote: r, node: node, queue: make(chan *request, queueSize)}
}

func (l *lane) start() {
	for range senders {
		l.spawn(l.send)
	}
}

// laneFor only chooses where a call waits. The client still routes it, so a
// choice that is out of date does no harm.
func (r *remote) laneFor(key string) *lane {
	if !r.mapped.Load() {
		return r.main
	}
	node, err := r.cluster.MasterForKey(r.life, key)
	if err != nil {
		return r.main
	}
	addr := node.Options().Addr
	found, ok := r.nodeLanes.Load(addr)
	if !ok {
		l := newLane(r, addr)
		if found, ok = r.nodeLanes.LoadOrStore(addr, l); !ok {
			l.start()
		}
	}
	return found.(*lane)
}

// enqueue starts a request on its way. If the caller has nothing else to do and
// the lane is idle and well, it makes the round trip there and then: waking a
// sender and being woken by it would add a third to the time.
func (l *lane) enqueue(req *request, began time.Time, mayBlock bool) error {
	if err := l.breaker.err(); err != nil {
		return err
	}
	req.lane, req.began, req.deadline, req.answered = l, began, began.Add(l.timeout), false
	if mayBlock && l.inFlight.Load() == 0 && len(l.queue) == 0 && l.breaker.failures.Load() == 0 && l.inFlight.CompareAndSwap(0, 1) {
		req.claimed.Store(true)
		l.exchange([]*request{req}, req.deadline)
		l.inFlight.Add(-1)
		return nil
	}
	req.claimed.Store(false)
	select {
	case l.queue <- req:
		return nil
	default:
		if l.observer != nil && l.observer.Store != nil {
			l.observer.Store(sluice.StoreEvent{Err: errBusy})
		}
		return errBusy
	}
}

// send takes whatever has queued up, and never waits for more.
func (l *lane) send() {
	batch := make([]*request, 0, redisscript.MaxCalls)
	for {
		var req *request
		select {
		case req = <-l.queue:
		case <-l.life.Done():
			return
		}
		batch = batch[:0]
		for keys := 0; req != nil; {
			if req.claimed.CompareAndSwap(false, true) {
				batch, keys = append(batch, req), keys+req.KeyCount()
			}
			if req = nil; len(batch) < cap(batch) && keys < redisscript.MaxKeys {
				select {
				case req = <-l.queue:
				default:
				}
			}
		}
		if len(batch) > 0 {
			l.inFlight.Add(1)
			l.exchange(batch, time.Now().Add(l.patience()))
			l.inFlight.Add(-1)
		}
		if len(batch) > 1 {
			runtime.Gosched() // the callers just woken fill the next batch
		}
	}
}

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
func (l *lane) exchange(batch []*request, deadline time.Time) {
	began := time.Now()
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	runs := l.plan(ctx, batch)
	l.execute(ctx, runs)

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
	l.execute(ctx, unknown)

	event := sluice.StoreEvent{Took: time.Since(began)}
	if event.Took > l.timeout {
		event.Err = errTimeout
	}
	for _, run := range runs {
		err := run.cmd.Err()
		if err == nil {
			err = l.deliver(run, began)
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
	if l.life.Err() == nil {
		if l.observer != nil && l.observer.Store != nil {
			l.observer.Store(event)
		}
	}
}

// plan divides a batch into runs. A single server takes it in one. On a Cluster
// only calls with the same keys share a run, which keeps each within one slot,
// and in one piece while the slot moves.
func (l *lane) plan(ctx context.Context, batch []*request) []*run {
	runs := []*run{{requests: batch}}
	if l.cluster != nil {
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
	if l.clock != nil {
		now = l.clock().UnixMicro()
	}
	for _, run := range runs {
		run.calls = make(redisscript.Batch, len(run.requests))
		for i, req := range run.requests {
			run.calls[i] = req.Call
		}
		var args []any
		args, run.script = run.calls.Command(&l.scripts, now)
		run.cmd = once{redis.NewSliceCmd(ctx, args...)}
	}
	return runs
}

// execute leaves a reply or an error in the command of each run.
func (l *lane) execute(ctx context.Context, runs []*run) {
	if len(runs) == 1 {
		_ = l.client.Process(ctx, runs[0].cmd)
	} else if len(runs) > 1 {
		pipeline := l.client.Pipeline()
		for _, run := range runs {
			_ = pipeline.Process(ctx, run.cmd)
		}
		_, _ = pipeline.Exec(ctx)
	}
}

func (l *lane) deliver(run *run, began time.Time) error {
	now, err := run.calls.Deliver(run.cmd.Val())
	if err != nil {
		return err
	}
	l.skew.Store(now - began.UnixMicro())
	if l.cluster != nil && !l.mapped.Load() {
		l.mapped.Store(true)
	}
	return nil
}

// failed tells the breaker of a request that got no decision. An error that
// the server itself gave, such as being full or read-only, would come again.
func (l *lane) failed(req *request, err error) {
	if redis.IsTryAgainError(err) || l.life.Err() != nil {
		return
	}
	var fromServer redis.Error
	if l.breaker.failed(req.began, err, errors.As(err, &fromServer)) {
		l.opened(req.Key(), err)
	}
}

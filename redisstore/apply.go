package redisstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// Apply implements store.Store.
func (r *remote) Apply(ctx context.Context, op store.Op, maxWait int64, entries []store.Entry) error {
	if err := ctx.Err(); err != nil || len(entries) == 0 {
		return err
	}
	began := time.Now()
	var seen sighting
	switch op {
	case store.Take:
		if seen = r.refusals.sight(maxWait, entries); r.refusals.recall(seen, began, entries) {
			return nil
		}
	case store.Adjust, store.Reset:
		// A slot whose release is lost must end with its lease.
		r.leases.release(entries)
		defer r.refusals.forget(entries)
	}
	if err := r.decide(ctx, call{op, maxWait, began}, entries); err != nil {
		return err
	}
	r.leases.hold(op, entries)
	if op == store.Take {
		r.refusals.remember(seen, began, entries)
	}
	return nil
}

// A call is what the requests of one Apply have in common.
type call struct {
	op      store.Op
	maxWait int64
	began   time.Time // the timeout runs from here
}

// decide makes the call in one atomic step where the server can.
func (r *remote) decide(ctx context.Context, c call, entries []store.Entry) error {
	if r.cluster != nil && slices.ContainsFunc(entries, func(e store.Entry) bool { return !sameSlot(&e, &entries[0]) }) {
		return r.decideApart(c, entries, sameSlot)
	}
	deadline, hurried := ctx.Deadline()
	hurried = hurried && deadline.Before(c.began.Add(r.timeout))
	req, err := r.submit(c, entries, r.punctual && !hurried)
	if err != nil {
		return err
	}
	if !req.await(ctx) {
		r.abandon(c, req, entries)
		return ctx.Err()
	}
	err = r.finish(req, entries)
	if err != nil && redis.IsTryAgainError(err) {
		// The slot is moving, and has some of the keys on each node.
		return r.decideApart(c, entries, redisscript.SameKey)
	}
	return err
}

// abandon sees to it that a caller who has left is not charged.
func (r *remote) abandon(c call, req *request, entries []store.Entry) {
	if req.withdraw() {
		return
	}
	entries = slices.Clone(entries)
	r.spawn(func() {
		req.await(r.life)
		if r.life.Err() == nil && r.finish(req, entries) == nil && c.op == store.Take {
			r.giveBack(c, entries)
		}
	})
}

// submit queues a request for the entries, which Redis must be able to decide
// in one script.
func (r *remote) submit(c call, entries []store.Entry, mayBlock bool) (*request, error) {
	if r.life.Err() != nil {
		return nil, errClosed
	}
	now := c.began.UnixMicro() + r.skew.Load()
	if r.clock != nil {
		now = r.clock().UnixMicro()
	}
	req := r.requests.Get().(*request)
	err := req.Encode(c.op, c.maxWait, now, entries)
	if err == nil {
		err = r.laneFor(req.Key()).enqueue(req, c.began, mayBlock)
	}
	if err != nil {
		r.requests.Put(req)
		return nil, err
	}
	return req, nil
}

// finish gives the entries the results of a request that has been awaited.
func (r *remote) finish(req *request, entries []store.Entry) error {
	if !req.answered {
		req.withdraw() // the lane may still hold it, so it is not used again
		req.lane.failed(req, errTimeout)
		return errTimeout
	}
	defer r.requests.Put(req)
	if req.err != nil {
		req.lane.failed(req, req.err)
		return req.err
	}
	req.lane.breaker.succeeded()
	err := req.Decode(entries)
	if err != nil {
		r.complain(err, time.Since(req.began))
	}
	return err
}

// complain reports an unreadable key, to the log at most every ten seconds.
func (r *remote) complain(err error, took time.Duration) {
	if r.observer != nil && r.observer.Store != nil {
		r.observer.Store(sluice.StoreEvent{Took: took, Err: err})
	}
	if now, last := time.Now().Unix(), r.complained.Load(); now-last >= 10 && r.complained.CompareAndSwap(last, now) {
		r.log.Error("one client's limits follow their failure mode", "error", err)
	}
}

var (
	errClosed  = errors.New("the Redis store is closed")
	errTimeout = errors.New("no answer from Redis within the store's timeout")
	errBusy    = errors.New("too many calls are waiting for Redis")
)

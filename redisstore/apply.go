package redisstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// Apply implements store.Store.
func (r *remote) Apply(ctx context.Context, op store.Op, maxWait int64, entries []store.Entry) error {
	if err := ctx.Err(); err != nil || len(entries) == 0 {
		return err
	}
	began := time.Now()
	var id callID
	switch op {
	case store.Take:
		id = r.refusals.identify(maxWait, entries)
		if r.refusals.lookUp(id, began, entries) {
			return nil
		}
	case store.Adjust, store.Reset:
		// Stop renewing first. If the release is lost, the lease then frees the slot.
		r.leases.release(entries)
		defer r.refusals.invalidate(entries)
	}
	if err := r.decide(ctx, call{op, maxWait, began}, entries); err != nil {
		return err
	}
	r.leases.hold(op, entries)
	if op == store.Take {
		r.refusals.add(id, began, entries)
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
	if r.cluster != nil && spansSlots(entries) {
		return r.decideInParts(c, entries, sameSlot)
	}
	deadline, hasDeadline := ctx.Deadline()
	leavesEarly := hasDeadline && deadline.Before(c.began.Add(r.timeout))
	req, err := r.submit(c, entries, r.honorsDeadline && !leavesEarly)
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
		return r.decideInParts(c, entries, redisscript.SameKey)
	}
	return err
}

// abandon withdraws the request of a caller who has left, or gives back its charge.
func (r *remote) abandon(c call, req *request, entries []store.Entry) {
	if req.withdraw() {
		return
	}
	entries = slices.Clone(entries)
	r.spawn(func() {
		req.await(r.running)
		if r.running.Err() == nil && r.finish(req, entries) == nil && c.op == store.Take {
			r.giveBack(c, entries)
		}
	})
}

// submit queues a request for the entries, which Redis must be able to decide
// in one script.
func (r *remote) submit(c call, entries []store.Entry, mayBlock bool) (*request, error) {
	if r.running.Err() != nil {
		return nil, errClosed
	}
	now := c.began.UnixMicro() + r.clockOffset.Load()
	if r.clock != nil {
		now = r.clock().UnixMicro()
	}
	req := r.requests.Get().(*request)
	err := req.Encode(c.op, c.maxWait, now, entries)
	if err == nil {
		err = r.nodeFor(req.Key()).enqueue(req, c.began, mayBlock)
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
		req.withdraw() // the node may still hold it, so it is not used again
		req.node.failed(req, errTimeout)
		return errTimeout
	}
	defer r.requests.Put(req)
	if req.err != nil {
		req.node.failed(req, req.err)
		return req.err
	}
	req.node.breaker.succeeded()
	err := req.Decode(entries)
	if err != nil {
		r.reportUnreadable(err, time.Since(req.began))
	}
	return err
}

var (
	errClosed  = errors.New("the Redis store is closed")
	errTimeout = errors.New("no answer from Redis within the store's timeout")
	errBusy    = errors.New("too many calls are waiting for Redis")
)

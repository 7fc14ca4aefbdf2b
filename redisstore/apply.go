package redisstore

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// A call is what the requests of one Apply have in common.
type call struct {
	op      store.Op
	maxWait int64
	began   time.Time // the timeout runs from here
	// givesBack marks a refund that the store makes by itself. It is sent even
	// while the breaker is open, since no caller would send it again.
	givesBack bool
}

// Apply implements store.Store.
func (r *remote) Apply(ctx context.Context, op store.Op, maxWait int64, entries []store.Entry) error {
	if len(entries) > store.MaxEntries {
		return store.ErrTooManyLimits
	}
	if err := ctx.Err(); err != nil || len(entries) == 0 {
		return err
	}
	c := call{op: op, maxWait: maxWait, began: time.Now()}
	var id callID
	switch op {
	case store.Take:
		id = r.refusals.identify(maxWait, entries)
		if r.refusals.lookUp(id, c.began, entries) {
			return nil
		}
	case store.Adjust:
		// Stop renewing first. If the release is lost, the lease then frees the slot.
		r.leases.release(entries)
		defer r.refusals.invalidate(entries)
	case store.Reset:
		r.leases.forget(entries)
		defer r.refusals.invalidate(entries)
	}
	if err := r.decide(ctx, c, entries); err != nil {
		return err
	}
	r.leases.hold(op, entries)
	if op == store.Take {
		r.refusals.add(id, c.began, entries)
	}
	return nil
}

// decide makes the call in one atomic step where the server can.
func (r *remote) decide(ctx context.Context, c call, entries []store.Entry) error {
	if r.cluster != nil && spansSlots(entries) {
		return r.decideInParts(c, entries, sameSlot)
	}
	req, err := r.submit(c, entries)
	if err != nil {
		return err
	}
	if !req.await(ctx) {
		r.abandon(c, req, entries)
		return ctx.Err()
	}
	err = r.finish(c, req, entries)
	if isSlotSplit(err) {
		c.began = time.Now()
		return r.decideInParts(c, entries, redisscript.SameKey)
	}
	return err
}

// submit queues a request for the entries, which Redis must be able to decide
// in one run of the script. If it fails, nothing was sent.
func (r *remote) submit(c call, entries []store.Entry) (*request, error) {
	now := c.began.UnixMicro() + r.clockOffset.Load()
	if r.clock != nil {
		now = r.clock().UnixMicro()
	}
	req := r.requests.Get().(*request)
	req.Encode(c.op, c.maxWait, now, entries)
	n := r.nodeFor(req.Key())
	req.start(n, c.began)

	err := n.breaker.err()
	if err == nil || c.givesBack {
		err = n.enqueue(req)
	}
	if err != nil {
		r.requests.Put(req)
		return nil, err
	}
	return req, nil
}

// finish gives the entries the results of a request that has been awaited.
func (r *remote) finish(c call, req *request, entries []store.Entry) error {
	if !req.answered {
		req.node.failed(req, errTimeout)
		if req.withdraw() {
			return store.MarkNotRun(errTimeout)
		}
		return r.expectLateAnswer(c, req, entries)
	}
	if req.err == nil {
		req.node.breaker.succeeded()
	} else {
		req.node.failed(req, req.err)
	}
	return r.readAnswer(req, entries)
}

// readAnswer decodes a request that is done, and frees it for another call.
func (r *remote) readAnswer(req *request, entries []store.Entry) error {
	defer r.requests.Put(req)
	if req.err != nil {
		return req.err
	}
	err := req.Decode(entries)
	if err != nil {
		r.reportBadAnswer(err, time.Since(req.began))
	}
	return err
}

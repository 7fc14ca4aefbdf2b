package redisstore

import (
	"errors"
	"runtime"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store"
)

// smallCall is the most keys of a call that its own caller may write to the
// socket. Such a write fits the socket's buffer, so it cannot block.
const smallCall = 16

// start runs the node's sender until the store is closed.
func (n *node) start() {
	if !n.spawn(n.sendBatches) {
		n.queue.close()
	}
}

// enqueue starts a request on its way. If it fails, nothing was sent. The caller
// sends a lone request itself, which saves waking the sender.
func (n *node) enqueue(req *request) error {
	if n.running.Err() != nil {
		return errClosed
	}
	sendNow, err := n.queue.add(req, req.KeyCount() <= smallCall && n.link.connected())
	switch {
	case errors.Is(err, errBusy):
		n.report(sluice.StoreEvent{Err: err})
	case sendNow:
		req.claim()
		n.send([]*request{req})
	}
	return err
}

func (n *node) sendBatches() {
	defer n.queue.close()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for n.awaitNextBatch(timer) {
		// Requests stay in the queue meanwhile, so those that time out were never sent.
		if err := n.link.connect(n.running); err != nil {
			n.report(sluice.StoreEvent{Err: err})
			n.queue.failWaiting(store.MarkNotRun(err))
			continue
		}
		if batch := n.queue.take(); len(batch) > 0 {
			n.send(batch)
		}
	}
}

// awaitNextBatch returns true once a batch is due, or false once the store is closed.
func (n *node) awaitNextBatch(timer *time.Timer) bool {
	for n.running.Err() == nil {
		if !n.queue.hasLargeBatch() {
			runtime.Gosched() // let the callers that were just woken join the batch
		}
		wait, ok := n.queue.untilNextBatch()
		if ok && wait <= 0 {
			return true
		}
		if ok {
			timer.Reset(wait)
		}
		select {
		case <-n.queue.changed:
		case <-timer.C:
		case <-n.running.Done():
		}
		timer.Stop()
	}
	return false
}

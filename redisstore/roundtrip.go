package redisstore

import (
	"errors"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redispipe"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// maxResends bounds how often a request that did not run is sent again.
const maxResends = 4

// A run is one run of the script, and the requests that it decides.
type run struct {
	requests []*request
	batch    redisscript.Batch

	input      redisscript.Input
	withSource bool // send the script itself, and not only its name
	crossSlot  bool // do not declare the keys

	reply []any
	err   error
}

// command is the name of the Redis command for the run, and its first argument.
func (r *run) command() (name, script string) {
	if r.withSource {
		return "eval", r.input.Script.Source
	}
	return "evalsha", r.input.Script.SHA
}

// declaredKeys is how many of the arguments Redis is told are keys.
func (r *run) declaredKeys() int {
	if r.crossSlot {
		return 0
	}
	return len(r.input.Keys)
}

func (r *run) add(req *request) {
	r.requests = append(r.requests, req)
	r.batch.Add(req.Call)
	r.withSource = r.withSource || req.needsSource
}

func (r *remote) newRun() *run { return r.runs.Get().(*run) }

// freeRun keeps the memory of a run for a later one.
func (r *remote) freeRun(used *run) {
	clear(used.requests)
	used.batch.Reset()
	*used = run{requests: used.requests[:0], batch: used.batch}
	r.runs.Put(used)
}

// send starts the round trip of a batch that the queue counts as in flight.
func (n *node) send(batch []*request) {
	var now int64
	if n.clock != nil {
		now = n.clock().UnixMicro()
	}
	runs := n.divideIntoRuns(batch)
	for _, run := range runs {
		run.input = run.batch.Input(&n.scripts, now)
		// Sending the source the first time saves the round trip of being asked for it.
		if _, sentBefore := n.sentScripts.LoadOrStore(run.input.Script, true); !sentBefore {
			run.withSource = true
		}
	}
	began := time.Now()
	n.link.send(runs, func() { n.receive(runs, len(batch), began) })
}

// divideIntoRuns gives a single server the whole batch in one run. On a Cluster
// only calls with the same keys share a run, which keeps each within one slot,
// and in one piece while the slot moves. With cross_slot they all share one again.
func (n *node) divideIntoRuns(batch []*request) []*run {
	var runs []*run
	var shared *run
	var byKey map[string]*run
	crossSlot := n.runsCrossSlot.Load()
	for _, req := range batch {
		// A Reset may write without reading, so it would not notice a key that has moved.
		if n.cluster == nil || crossSlot && req.Op() != store.Reset {
			if shared == nil {
				shared = n.newRun()
				shared.crossSlot = crossSlot
				runs = append(runs, shared)
			}
			shared.add(req)
			continue
		}
		if byKey == nil {
			byKey = make(map[string]*run, len(batch))
		}
		own := byKey[req.Key()]
		if own == nil || !own.requests[0].SharesKeys(req.Call) {
			own = n.newRun()
			byKey[req.Key()] = own
			runs = append(runs, own)
		}
		own.add(req)
	}
	return runs
}

// receive ends a round trip that began at the given time.
func (n *node) receive(runs []*run, calls int, began time.Time) {
	event := sluice.StoreEvent{Took: time.Since(began)}
	if event.Took > n.timeout {
		event.Err = errTimeout
	}
	for _, run := range runs {
		if run.err == nil {
			run.err = n.deliver(run, began)
		}
		if run.err == nil {
			continue
		}
		run.err = classify(run.err)
		if n.resendTo(run.err) == nil && !isSlotSplit(run.err) {
			event.Err = run.err
		}
	}
	if n.running.Err() == nil {
		n.report(event)
	}
	n.queue.batchReturned(calls, event.Took)
	for _, run := range runs {
		n.completeRun(run)
		n.freeRun(run)
	}
}

func (n *node) deliver(run *run, began time.Time) error {
	now, err := run.batch.Deliver(run.reply)
	if err != nil {
		return err
	}
	n.clockOffset.Store(now - began.UnixMicro())
	if n.cluster != nil && !n.slotsKnown.Load() {
		n.slotsKnown.Store(true)
	}
	return nil
}

// resendTo is the node to which calls that ended in err should be sent again, or
// nil. It names one only for errors after which the calls have not run.
func (n *node) resendTo(err error) *node {
	switch {
	case isUnknownScript(err), errors.Is(err, redispipe.ErrNotSent):
		return n
	case n.cluster != nil && isRedirect(err):
		return n.defaultNode // its client follows redirects
	}
	return nil
}

// completeRun hands the requests of a run back to their callers, or sends them again.
func (n *node) completeRun(run *run) {
	next := n.resendTo(run.err)
	for _, req := range run.requests {
		switch {
		case next != nil:
			req.needsSource = isUnknownScript(run.err)
			next.resend(req, run.err)
		case run.err == nil && run.crossSlot && req.Unread():
			// The key has moved or is moving. A run that declares it is told where to.
			n.defaultNode.resend(req, errKeyMoved)
		default:
			req.complete(run.err)
		}
	}
}

// resend queues a claimed request that has not run, because of cause.
func (n *node) resend(req *request, cause error) {
	req.resends++
	if req.resends > maxResends {
		req.complete(cause)
		return
	}
	if _, err := n.queue.add(req, false); err != nil {
		req.complete(err)
	}
}

package redisstore

import (
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/store/redisscript"
)

// largeBatch is how many calls are sent without waiting for more. Beyond it the
// cost of a run is spread thin, and it matters more that Redis is never idle.
const largeBatch = redisscript.MaxCalls / 2

// A queue holds the requests for one server, and says when the next batch goes.
//
// Fuller batches cost Redis less for each call, so a call may wait for the batches
// in flight to come back. It never waits longer than linger, unless the link
// bounds the batches in flight. So the further away the server is, the more of them there are.
type queue struct {
	maxCalls    int
	linger      time.Duration
	maxInFlight int           // 0 if there is no bound
	changed     chan struct{} // tells the sender to look again

	mu          sync.Mutex
	waiting     []*request
	batches     int // in flight
	sentCalls   int // in those batches
	lastSent    time.Time
	lastLatency time.Duration
	closed      bool
}

func (q *queue) init(maxCalls int, linger time.Duration, maxInFlight int) {
	q.maxCalls = maxCalls
	q.linger = linger
	q.maxInFlight = maxInFlight
	q.changed = make(chan struct{}, 1)
}

// add queues a request. If the queue is idle and maySendNow is true, it only
// counts the request as a batch in flight, and tells the caller to send it.
func (q *queue) add(req *request, maySendNow bool) (sendNow bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return false, errClosed
	case len(q.waiting)+q.sentCalls >= q.maxCalls:
		return false, errBusy
	case maySendNow && q.batches == 0 && len(q.waiting) == 0:
		q.countSentLocked(1, req.began)
		return true, nil
	}
	q.waiting = append(q.waiting, req)
	if len(q.waiting) == 1 || len(q.waiting) == largeBatch {
		q.signal()
	}
	return false, nil
}

func (q *queue) countSentLocked(calls int, now time.Time) {
	q.batches++
	q.sentCalls += calls
	q.lastSent = now
}

func (q *queue) signal() {
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// hasLargeBatch reports whether enough calls wait for a large batch.
func (q *queue) hasLargeBatch() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) >= largeBatch
}

// untilNextBatch is how long the sender should wait for a change. It is zero or
// less if a batch is due. If ok is false, only a change can make one due.
func (q *queue) untilNextBatch() (wait time.Duration, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	bounded := q.maxInFlight > 0
	switch {
	case len(q.waiting) == 0, bounded && q.batches >= q.maxInFlight:
		return 0, false
	case q.batches == 0, len(q.waiting) >= largeBatch:
		return 0, true
	}
	gap := q.linger
	if bounded {
		// Spread the batches over a round trip. In a burst they would all be in
		// flight at once, and later calls would wait for the first to come back.
		gap = max(gap, q.lastLatency/time.Duration(q.maxInFlight-1))
	}
	return gap - time.Since(q.lastSent), true
}

// take claims the oldest requests, and counts them as a batch in flight. It
// returns none if all of them had been withdrawn.
func (q *queue) take() []*request {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := make([]*request, 0, min(len(q.waiting), redisscript.MaxCalls))
	seen, keys := 0, 0
	for _, req := range q.waiting {
		if len(batch) == redisscript.MaxCalls || keys >= redisscript.MaxKeys {
			break
		}
		seen++
		if req.claim() {
			batch = append(batch, req)
			keys += req.KeyCount()
		}
	}
	q.waiting = slices.Delete(q.waiting, 0, seen)
	if len(batch) > 0 {
		q.countSentLocked(len(batch), time.Now())
	}
	return batch
}

// batchReturned takes a batch of so many calls out of flight.
func (q *queue) batchReturned(calls int, latency time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.batches--
	q.sentCalls -= calls
	q.lastLatency = latency
	if len(q.waiting) > 0 {
		q.signal()
	}
}

// failWaiting ends every request that has not been sent.
func (q *queue) failWaiting(err error) {
	q.mu.Lock()
	waiting := q.waiting
	q.waiting = nil
	q.mu.Unlock()
	for _, req := range waiting {
		if req.claim() {
			req.complete(err)
		}
	}
}

// close ends the requests that wait, and refuses all later ones.
func (q *queue) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.failWaiting(errClosed)
}

package redisstore

import (
	"errors"
	"runtime"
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

// A node stands for one Redis server. It has a queue, senders and a breaker of
// its own, so that a Cluster node that hangs does not delay calls to the others.
type node struct {
	*remote
	addr    string // the address of a Cluster node, or empty
	queue   chan *request
	breaker breaker
	// inFlight counts the round trips under way.
	inFlight atomic.Int32
}

func newNode(r *remote, addr string) *node {
	return &node{remote: r, addr: addr, queue: make(chan *request, queueSize)}
}

func (n *node) start() {
	for range senders {
		n.spawn(n.send)
	}
}

// nodeFor only chooses where a call waits. The client still routes it, so a
// choice that is out of date does no harm.
func (r *remote) nodeFor(key string) *node {
	if !r.slotsKnown.Load() {
		return r.defaultNode
	}
	primary, err := r.cluster.MasterForKey(r.running, key)
	if err != nil {
		return r.defaultNode
	}
	addr := primary.Options().Addr
	found, ok := r.clusterNodes.Load(addr)
	if !ok {
		n := newNode(r, addr)
		found, ok = r.clusterNodes.LoadOrStore(addr, n)
		if !ok {
			n.start()
		}
	}
	return found.(*node)
}

// enqueue starts a request on its way. If the caller has nothing else to do and
// the node is idle and well, it makes the round trip there and then: waking a
// sender and being woken by it would add a third to the time.
func (n *node) enqueue(req *request, began time.Time, mayBlock bool) error {
	if err := n.breaker.err(); err != nil {
		return err
	}
	req.node = n
	req.began = began
	req.deadline = began.Add(n.timeout)
	req.answered = false
	idle := n.inFlight.Load() == 0 && len(n.queue) == 0
	healthy := n.breaker.failures.Load() == 0
	if mayBlock && idle && healthy && n.inFlight.CompareAndSwap(0, 1) {
		req.claimed.Store(true)
		n.exchange([]*request{req}, req.deadline)
		n.inFlight.Add(-1)
		return nil
	}
	req.claimed.Store(false)
	select {
	case n.queue <- req:
		return nil
	default:
		n.report(sluice.StoreEvent{Err: errBusy})
		return errBusy
	}
}

// send takes whatever has queued up, and never waits for more.
func (n *node) send() {
	batch := make([]*request, 0, redisscript.MaxCalls)
	for {
		var req *request
		select {
		case req = <-n.queue:
		case <-n.running.Done():
			return
		}
		batch = n.fill(batch[:0], req)
		if len(batch) > 0 {
			n.inFlight.Add(1)
			n.exchange(batch, time.Now().Add(n.connectTimeout()))
			n.inFlight.Add(-1)
		}
		if len(batch) > 1 {
			runtime.Gosched() // the callers just woken fill the next batch
		}
	}
}

// fill adds first to the batch, and then queued requests until it is full.
func (n *node) fill(batch []*request, first *request) []*request {
	keys := 0
	for req := first; ; {
		if req.claimed.CompareAndSwap(false, true) {
			batch = append(batch, req)
			keys += req.KeyCount()
		}
		if len(batch) == redisscript.MaxCalls || keys >= redisscript.MaxKeys {
			return batch
		}
		select {
		case req = <-n.queue:
		default:
			return batch
		}
	}
}

// failed tells the breaker of a request that got no decision. An error that
// the server itself gave, such as being full or read-only, would come again.
func (n *node) failed(req *request, err error) {
	if redis.IsTryAgainError(err) || n.running.Err() != nil {
		return
	}
	var fromServer redis.Error
	if n.breaker.failed(req.began, err, errors.As(err, &fromServer)) {
		n.startProbing(req.Key(), err)
	}
}

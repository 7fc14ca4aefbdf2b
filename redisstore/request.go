package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store/redisscript"
)

// A request is a script call on its way between its caller and a node. From the
// moment the node claims it until done is signalled, the caller may only wait.
type request struct {
	*redisscript.Call
	claimed atomic.Bool // by the node to send it, or by the caller to withdraw it
	done    chan struct{}

	// Set before the request is queued.
	node     *node // where it was first queued, whose breaker hears how it ended
	began    time.Time
	timedOut <-chan struct{}

	// These belong to the node.
	err         error
	resends     int  // how often it came back without having run
	needsSource bool // the server did not know the script

	// This belongs to the caller.
	answered bool
}

func newRequest(s *settings) *request {
	return &request{
		Call: redisscript.NewCall(s.prefix, s.secret, s.lease),
		done: make(chan struct{}, 1),
	}
}

// start readies the request for a new call.
func (req *request) start(n *node, began time.Time) {
	req.claimed.Store(false)
	req.node = n
	req.began = began
	req.timedOut = n.deadlines.after(began)
	req.resends = 0
	req.needsSource = false
	req.answered = false
}

// await waits for the answer or the deadline, and is false if ctx ends first.
func (req *request) await(ctx context.Context) bool {
	if len(req.done) == 0 {
		select {
		case <-req.done:
			req.answered = true
			return true
		case <-req.timedOut:
		case <-ctx.Done():
			return false
		}
	}
	// An answer that is there counts, however late this goroutine came to look.
	req.answered = len(req.done) > 0
	if req.answered {
		<-req.done
	}
	return true
}

// withdraw reports whether the caller stopped the request before it was sent. A
// queue may still hold it then, so it is not used again.
func (req *request) withdraw() bool { return req.claimed.CompareAndSwap(false, true) }

// claim reports whether the node may send the request.
func (req *request) claim() bool { return req.resends > 0 || req.claimed.CompareAndSwap(false, true) }

// complete hands a claimed request back to its caller.
func (req *request) complete(err error) {
	req.err = err
	req.done <- struct{}{}
}

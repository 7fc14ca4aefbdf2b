package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store/redisscript"
)

// A request is a script call between its caller and a node. From the moment the
// node claims it until done is signalled, Call and err belong to the node.
type request struct {
	*redisscript.Call
	err     error
	claimed atomic.Bool // by the node to send it, or by the caller to withdraw it
	done    chan struct{}

	node     *node
	began    time.Time
	deadline time.Time
	timer    *time.Timer
	answered bool
}

func newRequest(s *settings) *request {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &request{Call: redisscript.NewCall(s.prefix, s.secret, s.lease), done: make(chan struct{}, 1), timer: timer}
}

// await waits for the answer or the deadline, and is false if ctx ends first.
func (req *request) await(ctx context.Context) bool {
	if len(req.done) == 0 {
		req.timer.Reset(time.Until(req.deadline))
		defer req.timer.Stop()
		select {
		case <-req.done:
			req.answered = true
			return true
		case <-req.timer.C:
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

// withdraw reports whether the request was stopped before it was sent.
func (req *request) withdraw() bool { return req.claimed.CompareAndSwap(false, true) }

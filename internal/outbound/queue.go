package outbound

import (
	"container/list"
	"sync"
	"time"
)

// maxQueuedBytes bounds the bodies of the calls in all the queues of a pacer.
const maxQueuedBytes = 1 << 30

// A ticket stands for one call at an account, from joining its queue to the reply.
type ticket struct {
	model string
	cost  cost

	// Set while the call waits.
	inQueue *list.Element
	wake    chan struct{}

	// Set when it is sent.
	sent         time.Time
	limits       *modelLimits
	inUnreported *list.Element
}

// A queue holds the waiting calls of one account, in order of arrival. Only the
// front one looks at the limits. The account's mutex guards it.
type queue struct {
	tickets list.List // of *ticket
	// blockedUntil is a time before which the front call cannot be sent, so
	// that those behind it can give up early.
	blockedUntil time.Time
	// changed is closed and replaced by wakeAll.
	changed chan struct{}
	// interruptFront ends the front call's wait for the stated limits.
	interruptFront func()
}

func newQueue() queue {
	return queue{changed: make(chan struct{}), interruptFront: func() {}}
}

func (q *queue) add(t *ticket) {
	t.wake = make(chan struct{}, 1)
	t.inQueue = q.tickets.PushBack(t)
}

func (q *queue) remove(t *ticket) {
	wasFront := q.isFront(t)
	q.tickets.Remove(t.inQueue)
	t.inQueue = nil
	if wasFront {
		q.blockedUntil = time.Time{}
		q.wakeFront()
	}
}

func (q *queue) isFront(t *ticket) bool {
	return q.tickets.Front() == t.inQueue
}

// wakeFront makes the front call check again whether it may be sent.
func (q *queue) wakeFront() {
	front := q.tickets.Front()
	if front == nil {
		return
	}
	select {
	case front.Value.(*ticket).wake <- struct{}{}:
	default: // it has been woken already
	}
}

// wakeAll makes every call check again whether it should go on waiting.
func (q *queue) wakeAll() {
	q.interruptFront()
	close(q.changed)
	q.changed = make(chan struct{})
}

// A queueBound limits what waits in all the queues of a pacer together.
type queueBound struct {
	maxCalls int

	mu    sync.Mutex
	calls int
	bytes int
}

// enter counts a call with a body of so many bytes, if there is room for it.
func (b *queueBound) enter(bytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.calls >= b.maxCalls || b.bytes+bytes > maxQueuedBytes {
		return false
	}
	b.calls++
	b.bytes += bytes
	return true
}

func (b *queueBound) leave(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls--
	b.bytes -= bytes
}

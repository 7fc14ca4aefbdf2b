package engine

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
)

// waiters holds the queues of the calls that Wait on one backend.
type waiters struct {
	count atomic.Int64 // lets wake skip the lock

	mu     sync.Mutex
	queues map[queueKey]*queue
}

type queueKey struct{ limiterName, key string }

// A queue is the callers of one key, in order of arrival. Only the first asks
// the store. waiters.mu guards the members and the costs.
type queue struct {
	id      queueKey
	members list.List // of *waiter
	// joinedCost and leftCost sum the costs of all who have ever joined and
	// left, for each limit of each limiter.
	joinedCost, leftCost map[*Limiter][]int64
	// attempts counts how often the first member has asked the store.
	attempts atomic.Int64
	// givenBack is signalled by a refund or a reset.
	givenBack chan struct{}
}

// A waiter is one call in a queue.
type waiter struct {
	queue   *queue
	element *list.Element
	charge  Charge
	// joinedBefore is queue.joinedCost as the waiter found it. It is nil if the
	// queue was empty.
	joinedBefore []int64
	// isFirst is closed once the waiter is at the front.
	isFirst chan struct{}
	// refusedAttempt equals queue.attempts while its latest attempt stands refused.
	refusedAttempt atomic.Int64
	// waited says that a limit held the call back.
	waited bool
}

// join puts c at the end of its queue.
func (ws *waiters) join(c Charge) (*waiter, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.count.Load() >= MaxWaiters {
		return nil, ErrQueueFull
	}
	ws.count.Add(1)

	q := ws.queueLocked(queueKey{c.Limiter.name, c.Key})
	if q.joinedCost[c.Limiter] == nil {
		q.joinedCost[c.Limiter] = make([]int64, len(c.Limiter.limits))
		q.leftCost[c.Limiter] = make([]int64, len(c.Limiter.limits))
	}
	w := &waiter{queue: q, charge: c, isFirst: make(chan struct{})}
	if q.members.Len() == 0 {
		close(w.isFirst)
	} else {
		w.joinedBefore = slices.Clone(q.joinedCost[c.Limiter])
	}
	w.element = q.members.PushBack(w)
	w.addCostTo(q.joinedCost[c.Limiter])
	return w, nil
}

// queueLocked returns the queue with this id, and makes it if there is none.
func (ws *waiters) queueLocked(id queueKey) *queue {
	if q := ws.queues[id]; q != nil {
		return q
	}
	if ws.queues == nil {
		ws.queues = make(map[queueKey]*queue)
	}
	q := &queue{
		id:         id,
		joinedCost: map[*Limiter][]int64{},
		leftCost:   map[*Limiter][]int64{},
		givenBack:  make(chan struct{}, 1),
	}
	ws.queues[id] = q
	return q
}

func (q *queue) firstLocked() *waiter { return q.members.Front().Value.(*waiter) }

// addCostTo adds the waiter's cost under each of its limits to sums.
func (w *waiter) addCostTo(sums []int64) {
	for i, limit := range w.charge.Limiter.limits {
		cost, _, _ := w.charge.Cost.of(limit)
		sums[i] += min(cost, limit.MaxNeed())
	}
}

// costAhead is a lower bound, for each limit, on the cost of those before w
// that the store has not charged yet.
func (ws *waiters) costAhead(w *waiter) []int64 {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	gone := slices.Clone(w.queue.leftCost[w.charge.Limiter])
	first := w.queue.firstLocked()
	firstMayBeCharged := first.refusedAttempt.Load() != w.queue.attempts.Load()
	if firstMayBeCharged && first.charge.Limiter == w.charge.Limiter {
		first.addCostTo(gone)
	}
	ahead := make([]int64, len(gone))
	for i := range ahead {
		ahead[i] = max(w.joinedBefore[i]-gone[i], 0)
	}
	return ahead
}

// leave takes w out of its queue, and lets the next caller go on.
func (ws *waiters) leave(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	q := w.queue
	wasFirst := q.firstLocked() == w
	q.members.Remove(w.element)
	w.addCostTo(q.leftCost[w.charge.Limiter])
	switch {
	case q.members.Len() == 0:
		delete(ws.queues, q.id)
	case wasFirst:
		close(q.firstLocked().isFirst)
	}
	stillWaiting := ws.count.Add(-1)
	if stillWaiting == 0 {
		ws.queues = nil // a map never gives its memory back
	}
}

// wake makes the first caller in a queue ask the store again.
func (ws *waiters) wake(limiterName, key string) {
	if ws.count.Load() == 0 {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	q := ws.queues[queueKey{limiterName, key}]
	if q == nil {
		return
	}
	select {
	case q.givenBack <- struct{}{}:
	default:
	}
}

package engine

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
)

// waiters are the lines of calls that wait on one backend.
type waiters struct {
	count atomic.Int64 // lets wake skip the lock
	mu    sync.Mutex
	lines map[lineKey]*line
}

type lineKey struct{ name, key string }

// line is the callers of one key in order of arrival. Only the first asks the store.
type line struct {
	id      lineKey
	members list.List
	// The running cost of those who have joined and left, for each limit.
	joined, left map[*Limiter][]int64
	asks         atomic.Int64  // how often its first has asked the store
	changed      chan struct{} // something was given back
}

type waiter struct {
	line      *line
	place     *list.Element
	charge    Charge
	ahead     []int64       // line.joined before it; nil if it came first
	front     chan struct{} // closed once it is first in line
	refusedAt atomic.Int64  // equals line.asks while its latest ask stands refused
	waited    bool
}

// join puts c at the end of its line.
func (ws *waiters) join(c Charge) (*waiter, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.count.Load() >= MaxWaiters {
		return nil, ErrQueueFull
	}
	ws.count.Add(1)
	id := lineKey{c.Limiter.name, c.Key}
	ln := ws.lines[id]
	if ln == nil {
		if ws.lines == nil {
			ws.lines = make(map[lineKey]*line)
		}
		ln = &line{id: id, joined: map[*Limiter][]int64{}, left: map[*Limiter][]int64{}, changed: make(chan struct{}, 1)}
		ws.lines[id] = ln
	}
	if n := len(c.Limiter.limits); ln.joined[c.Limiter] == nil {
		ln.joined[c.Limiter], ln.left[c.Limiter] = make([]int64, n), make([]int64, n)
	}
	w := &waiter{line: ln, charge: c, front: make(chan struct{})}
	if ln.members.Len() == 0 {
		close(w.front)
	} else {
		w.ahead = slices.Clone(ln.joined[c.Limiter])
	}
	w.place = ln.members.PushBack(w)
	w.addCost(ln.joined[c.Limiter])
	return w, nil
}

func (w *waiter) addCost(sums []int64) {
	for i, limit := range w.charge.Limiter.limits {
		cost, _, _ := w.charge.Cost.of(limit)
		sums[i] += min(cost, limit.MaxNeed())
	}
}

// stillAhead is a lower bound, for each limit, on the cost of those before w
// that the store has not charged yet.
func (ws *waiters) stillAhead(w *waiter) []int64 {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	costs := slices.Clone(w.line.left[w.charge.Limiter])
	first := w.line.members.Front().Value.(*waiter)
	if first.charge.Limiter == w.charge.Limiter && first.refusedAt.Load() != w.line.asks.Load() {
		first.addCost(costs) // it may have been charged a moment ago
	}
	for i := range costs {
		costs[i] = max(w.ahead[i]-costs[i], 0)
	}
	return costs
}

func (ws *waiters) leave(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ln := w.line
	wasFirst := ln.members.Front() == w.place
	ln.members.Remove(w.place)
	w.addCost(ln.left[w.charge.Limiter])
	switch {
	case ln.members.Len() == 0:
		delete(ws.lines, ln.id)
	case wasFirst:
		close(ln.members.Front().Value.(*waiter).front)
	}
	if ws.count.Add(-1) == 0 {
		ws.lines = nil
	}
}

// wake makes the first caller in a line ask again.
func (ws *waiters) wake(name, key string) {
	if ws.count.Load() == 0 {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ln := ws.lines[lineKey{name, key}]; ln != nil {
		select {
		case ln.changed <- struct{}{}:
		default:
		}
	}
}

package algorithm

import "time"

// The fixed window:
//
//	at the end of each window, count = max(count - N, 0)
//	a cost fits when count + cost <= N
//
// A count above N is debt. calendar.go says where windows end.

// window is the window that is open. While none is, end is the state's Last.
type window struct {
	count int64
	end   int64
}

func windowOf(s *State) window {
	return window{count: s.Used, end: s.Last + s.Part}
}

// IsQuota reports whether the limit is a fixed window of an hour or more.
func (p *Params) IsQuota() bool {
	return p.Kind == FixedWindow && p.N > 0 && p.Period >= time.Hour.Microseconds()
}

// OpenWindowEnd is when the window that s counts in ends, or 0 for another algorithm.
// It differs from WindowEnd if the billing day has changed since the window began.
func (p *Params) OpenWindowEnd(s *State) int64 {
	if p.Kind != FixedWindow {
		return 0
	}
	return windowOf(s).end
}

func (p *Params) windowAdvance(s *State, now int64) {
	w := windowOf(s)
	w.count = min(w.count, p.maxUsed())
	for w.end <= now && w.count > 0 {
		w.count = max(w.count-p.N, 0)
		w.end = p.WindowEnd(w.end)
	}
	if w.count == 0 {
		w.end = now
		s.Fresh = now
	}
	s.Used = w.count
	s.Part = w.end - now
}

// windowSetBack moves the count to the window that holds the new s.Last.
func (p *Params) windowSetBack(s *State) {
	p.windowStore(s, window{count: s.Used, end: p.WindowEnd(s.Last)})
}

func (p *Params) windowWait(w window, now, need int64) int64 {
	excess := w.count + need - p.N
	if excess <= 0 {
		return 0
	}
	for excess > p.N {
		excess -= p.N
		w.end = p.WindowEnd(w.end)
	}
	return w.end - now
}

// windowAdd returns the end of the window as the ticket.
func (p *Params) windowAdd(s *State, cost int64) (ticket int64) {
	w := windowOf(s)
	if w.end == s.Last {
		w.end = p.WindowEnd(s.Last)
	}
	w.count += cost
	p.windowStore(s, w)
	return w.end
}

// windowRefund gives back nothing once the window that was charged has ended.
func (p *Params) windowRefund(s *State, amount, ticket int64) {
	w := windowOf(s)
	if w.end != ticket {
		return
	}
	w.count = max(w.count-amount, 0)
	p.windowStore(s, w)
}

func (p *Params) windowStore(s *State, w window) {
	w.count = min(w.count, p.maxUsed())
	s.Used = w.count
	s.Part = w.end - s.Last
	s.Fresh = s.Last + p.windowWait(w, s.Last, p.N)
}

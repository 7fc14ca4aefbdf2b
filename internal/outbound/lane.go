package outbound

import (
	"container/list"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/outbound/feedback"
)

const (
	// maxModels is how many models' limits a lane remembers.
	maxModels = 64
	// A cool-down doubles with each failure in a row, up to a minute.
	firstCoolDown  = 5 * time.Second
	creditCoolDown = 5 * time.Minute
)

// A cost is what a call takes from a limit of each unit.
type cost [algorithm.Tokens + 1]float64

// A lane is the queue for one host and credential, and what is known of their limits.
type lane struct {
	users int       // calls queued or awaiting a reply; guarded by the pacer's mutex
	idle  time.Time // since when there have been none; likewise

	mu    sync.Mutex
	queue list.List // of *ticket; only the front one looks at the limits
	// blocked is a time before which nothing in the queue can leave. news is
	// closed and replaced when it moves far, so that those who cannot wait go.
	blocked time.Time
	news    chan struct{}
	// interrupt ends the wait of the front call for the stated limits.
	interrupt func()
	gap       time.Duration // what the brake wants after the latest departure
	departed  time.Time     // the latest departure
	even      bool          // whether to space calls to a learned rate
	brake     brake
	models    map[string]*ledger // providers limit each model apart

	// Until cooled, calls that have another target go there.
	failed, cooled time.Time
	failures       int
}

// A ledger holds the learned limits of one model, or of the calls that name none.
type ledger struct {
	budgets [len(cost{})]*budget
	// flights lists, by departure, the calls that the server may not have
	// counted in its latest report, and unseen is their cost.
	flights list.List // of *ticket
	unseen  cost
}

// A ticket is one call's place in a lane.
type ticket struct {
	model string
	cost  cost
	wake  chan struct{}
	place *list.Element // in the queue, and later among the flights

	ledger *ledger
	sent   time.Time
}

func newLane(even bool) *lane {
	return &lane{even: even, news: make(chan struct{}), interrupt: func() {}, models: map[string]*ledger{}}
}

func (l *lane) join(t *ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t.wake, t.place = make(chan struct{}, 1), l.queue.PushBack(t)
}

// leave takes t out of the queue. The caller holds the mutex.
func (l *lane) leave(t *ticket) {
	front := l.queue.Front() == t.place
	l.queue.Remove(t.place)
	if t.place = nil; front {
		l.blocked = time.Time{}
		l.nudge()
	}
}

// nudge makes the front of the queue look again. The caller holds the mutex.
func (l *lane) nudge() {
	if front := l.queue.Front(); front != nil {
		select {
		case front.Value.(*ticket).wake <- struct{}{}:
		default:
		}
	}
}

// announce makes the whole queue look again. The caller holds the mutex.
func (l *lane) announce() {
	l.interrupt()
	close(l.news)
	l.news = make(chan struct{})
}

// ready returns when t may leave, as far as the server has told, and the part
// of that wait which no reply can shorten. The caller holds the mutex.
func (l *lane) ready(t *ticket, now time.Time) (at, firm time.Time) {
	at = latest(l.spaced(t), l.brake.until)
	firm = l.brake.until
	if ledger := l.models[t.model]; ledger != nil {
		for unit, b := range ledger.budgets {
			if b == nil {
				continue
			}
			room := b.ready(t.cost[unit], now)
			if at = latest(at, room); ledger.flights.Len() == 0 {
				firm = latest(firm, room)
			}
		}
	}
	return at, firm
}

// depart charges t and moves it from the queue to the flights. The caller
// holds the mutex.
func (l *lane) depart(t *ticket, now time.Time) {
	l.leave(t)
	if t.ledger = l.models[t.model]; t.ledger == nil {
		if len(l.models) == maxModels {
			clear(l.models)
		}
		t.ledger = new(ledger)
		l.models[t.model] = t.ledger
	}
	t.sent, t.place = now, t.ledger.flights.PushBack(t)
	for unit, b := range t.ledger.budgets {
		if t.ledger.unseen[unit] += t.cost[unit]; b != nil {
			b.live.left -= min(t.cost[unit], b.live.limit)
		}
	}
	// Timers fire a little late. Making up for that keeps the rate.
	if l.departed = l.spaced(t); now.Sub(l.departed) > time.Millisecond {
		l.departed = now
	}
	l.gap = l.brake.depart(now)
}

// spaced returns the earliest departure of t that keeps the spacing.
func (l *lane) spaced(t *ticket) time.Time {
	gap := l.gap
	if g := l.models[t.model]; l.even && g != nil && g.budgets[algorithm.Requests] != nil {
		gap = max(gap, g.budgets[algorithm.Requests].gap())
	}
	return l.departed.Add(stretched(gap))
}

// land records what the reply to t said, if there was one.
func (l *lane) land(t *ticket, readings []feedback.Reading, verdict feedback.Verdict, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t.ledger.forget(t)
	// What was sent well before t is part of its readings.
	for len(readings) > 0 && t.ledger.flights.Len() > 0 {
		oldest := t.ledger.flights.Front().Value.(*ticket)
		if t.sent.Sub(oldest.sent) < transit {
			break
		}
		t.ledger.forget(oldest)
	}
	explained := false
	for _, r := range readings {
		if t.ledger.budgets[r.Unit] == nil {
			t.ledger.budgets[r.Unit] = new(budget)
		}
		t.ledger.budgets[r.Unit].learn(r, t.sent, now, t.ledger.unseen[r.Unit])
		explained = explained || r.Remaining < t.cost[r.Unit]
	}
	if before := l.brake.until; verdict.Kind == feedback.Limited && l.brake.refuse(t.sent, now, verdict.Wait, explained) {
		// A burst of refusals moves the pause by microseconds each.
		if l.brake.until.Sub(before) > 100*time.Millisecond || !before.After(now) {
			l.announce()
		}
	}
	if len(readings) > 0 {
		l.blocked = time.Time{}
	}
	l.nudge()
}

// cool starts a cool-down if the reply to t shows that the server is in trouble.
func (l *lane) cool(t *ticket, verdict feedback.Verdict, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !t.sent.After(l.failed) && l.cooled.After(now) {
		return // it was in flight when the trouble began
	}
	rest := doubled(firstCoolDown, l.failures, time.Minute)
	switch verdict.Kind {
	case feedback.OutOfCredit:
		rest = creditCoolDown
	case feedback.Overloaded, feedback.Failed:
	default:
		l.failures, l.cooled = 0, time.Time{}
		return
	}
	if !l.cooled.After(now) {
		l.failures++
		l.announce()
	}
	l.failed, l.cooled = now, now.Add(max(rest, min(verdict.Wait, longestHold)))
}

// held reports whether the lane is paused or cooling down.
func (l *lane) held(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return latest(l.brake.until, l.cooled).After(now)
}

func (g *ledger) forget(t *ticket) {
	if t.place == nil {
		return
	}
	g.flights.Remove(t.place)
	t.place = nil
	for unit := range g.unseen {
		g.unseen[unit] -= t.cost[unit]
	}
}

// countsTokens reports whether the server has told of a token limit for model.
func (l *lane) countsTokens(model string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.models[model]
	return g != nil && (g.budgets[algorithm.Tokens] != nil || g.budgets[algorithm.InputTokens] != nil)
}

// stretched adds 2% to an even spacing. Without it, a call that the network
// delays a little would be one too many in the server's next window.
func stretched(d time.Duration) time.Duration { return d + d/50 }

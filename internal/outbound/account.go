package outbound

import (
	"sync"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/outbound/feedback"
)

// maxModels is how many models' limits an account remembers.
const maxModels = 64

// An account is one host and credential: the calls that wait for it, and what
// its replies have told of its limits and its health.
type account struct {
	// spaceEvenly says to space calls to a learned rate. It is off where a
	// stated rate spaces them already.
	spaceEvenly bool

	mu       sync.Mutex // guards all below
	queue    queue
	pause    pause
	coolDown coolDown
	models   map[string]*modelLimits // providers limit each model apart
	lastSent time.Time
	gap      time.Duration // what the pause asks for after lastSent
}

func newAccount(spaceEvenly bool) *account {
	return &account{
		spaceEvenly: spaceEvenly,
		queue:       newQueue(),
		models:      map[string]*modelLimits{},
	}
}

// readyLocked returns when t may be sent, as far as the server has told. A
// reply may bring that forward, but never to before notBefore.
func (a *account) readyLocked(t *ticket, now time.Time) (at, notBefore time.Time) {
	at = latest(a.nextSlotLocked(t), a.pause.until)
	notBefore = a.pause.until
	limits := a.models[t.model]
	if limits == nil {
		return at, notBefore
	}
	room := limits.roomAt(t.cost, now)
	at = latest(at, room)
	if !limits.awaitsReplies() {
		notBefore = latest(notBefore, room)
	}
	return at, notBefore
}

// nextSlotLocked returns the earliest time for t that keeps calls spaced.
func (a *account) nextSlotLocked(t *ticket) time.Time {
	gap := a.gap
	if limits := a.models[t.model]; limits != nil && a.spaceEvenly {
		gap = max(gap, limits.evenGap())
	}
	return a.lastSent.Add(withMargin(gap))
}

// recordSendLocked takes t out of the queue and charges the learned limits.
func (a *account) recordSendLocked(t *ticket, now time.Time) {
	a.queue.remove(t)
	t.sent = now
	t.limits = a.limitsOfLocked(t.model)
	t.limits.charge(t)

	// Timers fire a little late. Counting from the slot, and not from now,
	// keeps the rate.
	a.lastSent = a.nextSlotLocked(t)
	if now.Sub(a.lastSent) > time.Millisecond {
		a.lastSent = now
	}
	a.gap = a.pause.recordSend(now)
}

func (a *account) limitsOfLocked(model string) *modelLimits {
	if limits := a.models[model]; limits != nil {
		return limits
	}
	if len(a.models) == maxModels {
		clear(a.models)
	}
	limits := new(modelLimits)
	a.models[model] = limits
	return limits
}

// recordReply learns from the reply to t. If none came, readings and verdict are zero.
func (a *account) recordReply(t *ticket, readings []feedback.Reading, verdict feedback.Verdict, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t.limits.learn(t, readings, now)
	if verdict.Kind == feedback.Limited {
		a.recordRefusalLocked(t, verdict.Wait, t.cost.exceeds(readings), now)
	}
	if len(readings) > 0 {
		a.queue.blockedUntil = time.Time{}
	}
	a.queue.wakeFront()
}

func (a *account) recordRefusalLocked(t *ticket, wait time.Duration, explained bool, now time.Time) {
	before := a.pause.until
	grew := a.pause.recordRefusal(t.sent, now, wait, explained)
	if !grew {
		return
	}
	// A burst of refusals moves the pause by microseconds each, which is not
	// worth waking the whole queue for.
	isNew := !before.After(now)
	if isNew || a.pause.until.Sub(before) > 100*time.Millisecond {
		a.queue.wakeAll()
	}
}

// recordHealth starts or ends a cool-down by the verdict on t.
func (a *account) recordHealth(t *ticket, verdict feedback.Verdict, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	started := a.coolDown.record(verdict, t.sent, now)
	if started {
		a.queue.wakeAll()
	}
}

func (a *account) pausedOrCooling(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pause.until.After(now) || a.coolDown.until.After(now)
}

// limitsInput reports whether the server has told of a limit that counts the
// input tokens of model.
func (a *account) limitsInput(model string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	limits := a.models[model]
	if limits == nil {
		return false
	}
	return limits.byUnit[algorithm.Tokens] != nil || limits.byUnit[algorithm.InputTokens] != nil
}

// Package webhooks tells an application when its customers' quotas run low.
//
//	request → Note → queue in memory → outbox in the database → signed POST
//
// An event's id is made from its key, limit, period and threshold, and is the
// outbox's primary key. So however many instances note it, there is one event.
package webhooks

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/observe"
)

const (
	// maxQueued is how many events may wait in memory for the database.
	maxQueued = 50_000
	// maxNoted is how many events are remembered as queued or stored. One that
	// is forgotten costs an insert that does nothing.
	maxNoted = 200_000

	pollInterval    = time.Second
	databaseTimeout = 10 * time.Second
	// stopTimeout is how long a stop waits for the database.
	stopTimeout = 3 * time.Second
)

// An Endpoint is where events go.
type Endpoint struct {
	URL *url.URL
	// Secret is as Standard Webhooks writes it.
	Secret string
}

// Options are what a Notifier needs besides its database.
type Options struct {
	// Endpoint returns the one in force, or nil while there is none.
	Endpoint func() *Endpoint
	Log      *slog.Logger
}

// A Notifier makes events of thresholds, and delivers each at least once.
type Notifier struct {
	Options
	outbox outbox
	http   *http.Client
	now    func() time.Time

	noted *otter.Cache[eventKey, struct{}]

	mu    sync.Mutex
	queue []event

	// These wake the two goroutines of Run.
	queued, stored chan struct{}

	pending, delivered, abandoned, dropped, failedAttempts atomic.Int64
}

// New returns a Notifier that does nothing until Run.
func New(db *database.DB, options Options) *Notifier {
	return &Notifier{
		Options: options,
		outbox:  outbox{db},
		http:    newHTTPClient(),
		now:     time.Now,
		// With no expiry and this executor the cache starts no goroutine.
		noted:  otter.Must(&otter.Options[eventKey, struct{}]{MaximumSize: maxNoted, Executor: func(upkeep func()) { upkeep() }}),
		queued: make(chan struct{}, 1),
		stored: make(chan struct{}, 1),
	}
}

// Note queues an event for t, unless this instance has done so. It runs on the
// path of a request, and waits for neither the database nor the endpoint.
func (n *Notifier) Note(t observe.Threshold) {
	key := keyOf(&t)
	if _, noted := n.noted.GetIfPresent(key); noted {
		return
	}
	endpoint := n.Endpoint()
	if endpoint == nil {
		return
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.queue) >= maxQueued {
		n.dropped.Add(1) // it is not noted, so the customer's next request makes it again
		return
	}
	if _, isNew := n.noted.SetIfAbsent(key, struct{}{}); isNew {
		n.queue = append(n.queue, newEvent(&t, endpoint.Secret))
		wake(n.queued)
	}
}

// Run stores and delivers events until ctx ends, which must be after the last
// Note. The two go on apart, so that a slow endpoint keeps no event in memory.
func (n *Notifier) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { n.repeat(ctx, n.queued, "webhook events cannot be stored; they wait in memory", n.storeQueued) })
	running.Go(func() { n.repeat(ctx, n.stored, "the outbox of webhooks cannot be read", n.deliverDue) })
	running.Go(func() { n.prune(ctx) })
	running.Wait()
	n.http.CloseIdleConnections()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if err := n.storeQueued(ctx); err != nil {
		n.Log.Error("webhook events were not stored before the stop; each is made again by its customer's next request in the period",
			"events", n.queueLength(), "error", err)
	}
}

// repeat calls work each second, and sooner when woken. It logs the first of a run of failures.
func (n *Notifier) repeat(ctx context.Context, woken <-chan struct{}, complaint string, work func(context.Context) error) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	failing := false
	for ctx.Err() == nil {
		err := work(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			n.Log.Warn(complaint, "error", err)
		}
		failing = err != nil

		wakeUp := woken
		if failing {
			wakeUp = nil // new events must not hurry the retries
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-wakeUp:
		}
	}
}

func wake(goroutine chan<- struct{}) {
	select {
	case goroutine <- struct{}{}:
	default:
	}
}

// storeQueued moves the queue to the outbox. Events leave the queue only once
// they are stored, and to store one twice is harmless.
func (n *Notifier) storeQueued(ctx context.Context) error {
	n.mu.Lock()
	events := n.queue // Note only appends
	n.mu.Unlock()
	if len(events) == 0 {
		return nil
	}
	if err := n.outbox.add(ctx, events, n.now()); err != nil {
		return err
	}

	n.mu.Lock()
	n.queue = append([]event(nil), n.queue[len(events):]...)
	n.mu.Unlock()
	wake(n.stored)
	return nil
}

func (n *Notifier) queueLength() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.queue)
}

// prune drops old events now and then.
func (n *Notifier) prune(ctx context.Context) {
	ticker := time.NewTicker(10 * time.Minute)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := n.outbox.prune(ctx, n.now()); err != nil && ctx.Err() == nil {
			n.Log.Warn("old webhook events cannot be dropped", "error", err)
		}
	}
}

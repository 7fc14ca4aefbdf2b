package redisstore

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/store"
)

// failuresToOpen is how many failures in a row open a breaker.
const failuresToOpen = 3

// A breaker keeps calls away from a server that is failing, so that they do
// not each wait for the timeout. Only a probe closes it again.
type breaker struct {
	// cause is why the breaker is open, and nil while it is closed.
	cause    atomic.Pointer[error]
	failures atomic.Int32

	mu      sync.Mutex
	counted time.Time // when the latest failure was counted, or the breaker closed
}

// err returns why calls are kept away, or nil.
func (b *breaker) err() error {
	if cause := b.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (b *breaker) succeeded() {
	if b.failures.Load() != 0 {
		b.failures.Store(0)
	}
}

// failed counts a call that began at the given time, and reports whether it
// opened the breaker. Calls that overlap count once: a single stall fails all
// that are in flight. A certain failure opens the breaker at once.
func (b *breaker) failed(began time.Time, cause error, certain bool) (opened bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err() != nil || began.Before(b.counted) {
		return false
	}
	b.counted = time.Now()
	failures := b.failures.Add(1)
	if failures < failuresToOpen && !certain {
		return false
	}
	cause = store.MarkNotRun(cause) // for the calls that are kept away
	b.cause.Store(&cause)
	return true
}

func (b *breaker) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counted = time.Now()
	b.failures.Store(0)
	b.cause.Store(nil)
}

package engine

import (
	"cmp"
	"log/slog"
	"sync"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
)

// Handle is a store as users hold it. Only a type that embeds a Handle can be
// one, which keeps the store interface out of the public API.
type Handle interface {
	backend() *Backend
}

// Backend is where limiters keep their state.
type Backend struct {
	local    *memory.Store // the state, or what decides while a shared store fails
	fallback *fallback     // the way to the shared store; nil when the state lives in local
	// private marks the backend of one limiter that was given no store. Private
	// backends can be charged together.
	private bool
	waiters waiters
	resets  resetLog
}

// SharedOptions connect a backend to the owner of its shared store. All are optional.
type SharedOptions struct {
	Log *slog.Logger
	// Degraded hears of each call, but for peeks, that the failure modes decided.
	Degraded func(cause error)
	// Backlog hears what becomes of the updates that the store has missed.
	Backlog func(BacklogProgress)
	// CountInstances is called once, for the first limiter with AutoInstances.
	// It must not block. From then on the store passes each new count to report.
	CountInstances func(report func(instances int))
}

// NewBackend keeps state in remote, and in local while remote fails. With no
// remote, local is the store. A nil local is one with the default cap.
func NewBackend(remote store.Store, local *memory.Store) *Backend {
	if local == nil {
		local = memory.New(memory.Options{})
	}
	if remote == nil {
		return &Backend{local: local}
	}
	b := NewSharedBackend(remote, SharedOptions{})
	b.SetLocal(local)
	return b
}

// NewSharedBackend keeps state in remote. Close it before remote is closed.
func NewSharedBackend(remote store.Store, o SharedOptions) *Backend {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	f := &fallback{remote: remote, monitor: newMonitor(o)}
	f.backlog.maxBytes = maxBacklogBytes
	f.backlog.send = f.sendBacklog
	f.startCounting = sync.OnceFunc(func() {
		if o.CountInstances != nil {
			o.CountInstances(func(instances int) { f.counted.Store(int64(instances)) })
		}
	})
	b := &Backend{fallback: f}
	b.SetLocal(memory.New(memory.Options{}))
	return b
}

// SetLocal makes a shared backend fall back on local. What it remembers of the
// shared store may take a quarter as much memory again. Call it before the
// backend is used.
func (b *Backend) SetLocal(local *memory.Store) {
	b.local = local
	b.fallback.local = local
	b.fallback.backlog.local = local
	b.fallback.remembered = memory.New(memory.Options{MaxBytes: local.MaxBytes() / 4})
}

// BackendOf unwraps a handle.
func BackendOf(h Handle) *Backend { return h.backend() }

func (b *Backend) backend() *Backend { return b }

// canChargeWith reports whether one call can charge both backends.
func (b *Backend) canChargeWith(other *Backend) bool {
	return b == other || (b.private && other.private)
}

// Local is the memory store: all of the state, or the fallback of a shared store.
func (b *Backend) Local() *memory.Store { return b.local }

// Shared reports whether the state lives outside this process.
func (b *Backend) Shared() bool { return b.fallback != nil }

// Close sends the shared store what it has missed, for at most a few seconds,
// and stops the backend's goroutine. Later calls are still decided.
func (b *Backend) Close() {
	if b.Shared() {
		b.fallback.closeOnce.Do(b.fallback.close)
	}
}

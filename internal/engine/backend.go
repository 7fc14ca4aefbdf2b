package engine

import (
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
	remote store.Store   // nil when the state lives in local
	local  *memory.Store // the state, or what decides while remote fails
	// private marks the backend of one limiter that was given no store. Private
	// backends can be charged together.
	private bool
	waiters waiters
	resets  resetLog
}

// NewBackend keeps state in remote, and in local while remote fails. With no
// remote, local is the store. A nil local is one with the default cap.
func NewBackend(remote store.Store, local *memory.Store) *Backend {
	if local == nil {
		local = memory.New(memory.Options{})
	}
	return &Backend{remote: remote, local: local}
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
func (b *Backend) Shared() bool { return b.remote != nil }

// WithLocal returns a backend on the same shared store that falls back on local.
func (b *Backend) WithLocal(local *memory.Store) *Backend { return NewBackend(b.remote, local) }

package engine

import (
	"context"

	"github.com/sluice/sluice/internal/store"
)

// Probe asks the shared store whether it could decide a call now. It charges
// nothing. Memory is always well.
func (b *Backend) Probe(ctx context.Context) store.Health {
	if !b.Shared() {
		return store.Well
	}
	prober, ok := b.fallback.remote.(store.Prober)
	if !ok {
		return store.Well
	}
	return prober.Probe(ctx)
}

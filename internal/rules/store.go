package rules

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/memory"
)

func (e *Enforcer) openStore(ctx context.Context, cfg config.Store) error {
	switch {
	case e.options.Memory != nil:
		e.shared = engine.NewBackend(nil, e.options.Memory)
	case e.options.Store != nil:
		e.shared = engine.BackendOf(e.options.Store)
	case cfg.URL.IsSet():
		return errors.New("store.url: this build counts in memory only")
	default:
		e.shared = engine.NewBackend(nil, memory.New(memory.Options{MaxBytes: int64(cfg.MaxMemory)}))
	}
	return nil
}

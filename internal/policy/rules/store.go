package rules

import (
	"cmp"
	"context"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/redisstore"
)

func (e *Enforcer) openStore(ctx context.Context, cfg config.Store) error {
	capped := memory.Options{MaxBytes: int64(cfg.MaxMemory)}
	switch {
	case e.options.Store != nil:
		e.shared = engine.BackendOf(e.options.Store)
	case cfg.URL.IsSet():
		redis, err := redisstore.Open(ctx, cfg.URL.Reveal(),
			redisstore.WithTimeout(cfg.Timeout), redisstore.WithPrefix(cmp.Or(cfg.Prefix, "sluice")),
			redisstore.WithKeySecret(cfg.KeySecret.Reveal()),
			redisstore.WithLogger(e.options.Logger), redisstore.WithObserver(e.options.Observer))
		if err != nil {
			return err
		}
		e.shared = engine.BackendOf(redis).WithLocal(memory.New(capped))
		e.closeStore = redis.Close
	default:
		e.shared = engine.NewBackend(nil, memory.New(capped))
	}
	return nil
}

package rules

import (
	"cmp"
	"context"
	"errors"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/redisstore"
)

func (e *Enforcer) openStore(ctx context.Context, cfg config.Store) error {
	if e.options.Store != nil {
		e.shared = engine.BackendOf(e.options.Store)
		e.local = engine.NewBackend(nil, e.shared.Local())
		return nil
	}
	local, err := e.openMemory(e.started)
	if err != nil {
		return err
	}
	e.local = engine.NewBackend(nil, local)
	switch {
	case cfg.URL.IsSet():
		redis, err := redisstore.Open(ctx, cfg.URL.Reveal(),
			redisstore.WithTimeout(cfg.Timeout), redisstore.WithPrefix(cmp.Or(cfg.Prefix, "sluice")),
			redisstore.WithKeySecret(cfg.KeySecret.Reveal()),
			redisstore.WithLogger(e.options.Logger), redisstore.WithObserver(e.options.Observer))
		if err != nil {
			return errors.Join(err, e.closeData())
		}
		e.shared = engine.BackendOf(redis)
		if e.started.DataDir != "" {
			// An outage's counts are not saved: after a restart, Redis knows better.
			local = memory.New(memory.Options{MaxBytes: local.MaxBytes()})
		}
		e.shared.SetLocal(local)
		e.closeStore = redis.Close
	default:
		e.shared = engine.NewBackend(nil, local)
	}
	return nil
}

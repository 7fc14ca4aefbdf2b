package server

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/database/controlstore"
)

// openControls opens the store of controls. An instance without an admin
// listener still obeys those that others put in its database.
func (s *Server) openControls(ctx context.Context) error {
	options := controlstore.Options{Dir: string(s.policy.DataDir), Log: s.Log}
	if s.database == nil {
		return s.openControlsInMemory(options)
	}
	s.controls = controlstore.Open(s.database, s.enforcer.Controls(), options)

	// Blocks must hold from the first request, but an outage must not stop the start.
	const wait = 2 * time.Second
	ctx = context.WithoutCancel(ctx)
	if s.database.Shared() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	_ = s.controls.Refresh(ctx) // it has logged the error, and Run tries again
	return nil
}

// openControlsInMemory serves an admin listener that has no database.
func (s *Server) openControlsInMemory(options controlstore.Options) (err error) {
	if s.policy.Admin == nil {
		return nil
	}
	s.controlsInMemory, err = database.Open(database.Options{})
	if err == nil {
		s.controls = controlstore.Open(s.controlsInMemory, s.enforcer.Controls(), options)
	}
	return err
}

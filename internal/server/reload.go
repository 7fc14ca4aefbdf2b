package server

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/policy/config"
)

// ReloadNow reads the policy file again. It returns nil only if all of the
// policy is now in force.
func (s *Server) ReloadNow() error {
	var next *config.Policy
	err := s.enforcer.Reload(func() (*config.Policy, error) {
		var err error
		next, err = config.Reload(s.policy, s.loadOptions())
		return next, err
	})
	if err != nil {
		return fmt.Errorf("the policy was not reloaded, and the old one stays in force:\n%w", err)
	}
	if keys := config.NeedsRestart(s.policy, next); len(keys) > 0 {
		return fmt.Errorf("the policy was reloaded, except for settings that need a restart: %s", strings.Join(keys, ", "))
	}
	return nil
}

// loadOptions are those with which the policy was first loaded.
func (s *Server) loadOptions() config.Options {
	return config.Options{Serve: true, DataDir: s.DataFlag}
}

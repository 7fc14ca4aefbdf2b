package sluice

import (
	"errors"

	"github.com/sluice/sluice/internal/engine"
)

// A FailureMode says what a limiter does while its shared store fails.
type FailureMode uint8

// The failure modes.
const (
	// FailLocal, the default, keeps this instance's share of each limit in memory.
	FailLocal = FailureMode(engine.FailLocal)
	// FailOpen admits every call.
	FailOpen = FailureMode(engine.FailOpen)
	// FailClosed admits none, with the outcome Unavailable.
	FailClosed = FailureMode(engine.FailClosed)
)

// OnFailure sets the failure mode.
func OnFailure(mode FailureMode) Option {
	return optionFunc(func(s *settings) { s.OnFailure = engine.FailureMode(mode) })
}

// WithInstances says how many processes share the store, so that under
// FailLocal each admits 1/n of every limit, rounded up. The default is 1.
func WithInstances(n int) Option {
	return optionFunc(func(s *settings) {
		s.Instances = n
		if n == 0 {
			s.fail(errors.New("the number of instances must be at least 1"))
		}
	})
}

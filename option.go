package sluice

import (
	"errors"
	"reflect"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/memory"
)

// An Option of New is a Limit, or comes from one of the functions below.
type Option interface {
	apply(*settings)
}

type settings struct {
	engine.Config
	err error
}

func (s *settings) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

type optionFunc func(*settings)

func (f optionFunc) apply(s *settings) { f(s) }

// A Store keeps usage: a *MemoryStore or a *redisstore.Store. Limiters of one
// name on one store share it.
type Store interface {
	engine.Handle
}

// WithStore keeps the limiter's usage in store. Without it, the limiter has
// memory of its own, capped at 256 MiB.
func WithStore(store Store) Option {
	return optionFunc(func(s *settings) {
		if v := reflect.ValueOf(store); !v.IsValid() || v.IsZero() || reflect.Indirect(v).IsZero() {
			s.fail(errors.New("the store is nil or empty: check the error of the call that made it"))
			return
		}
		s.Backend = engine.BackendOf(store)
	})
}

// A MemoryStore keeps usage in this process. It needs no closing.
type MemoryStore struct {
	handle
}

type handle = engine.Handle

// NewMemoryStore returns a store that holds at most maxBytes of state, about 50
// bytes for each limit of each key. 0 means 256 MiB, and the least is 1 MiB. At
// the cap, the keys that have used the least of their limit are forgotten first.
func NewMemoryStore(maxBytes int64) *MemoryStore {
	return &MemoryStore{engine.NewBackend(nil, memory.New(memory.Options{MaxBytes: maxBytes}))}
}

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
		if s.Instances = n; n == 0 {
			s.fail(errors.New("the number of instances must be at least 1"))
		}
	})
}

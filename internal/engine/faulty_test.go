package engine_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
)

// A health is how a faultyStore treats calls.
type health int

const (
	well        health = iota
	down               // no call runs
	answersLate        // calls run, and answerLateCalls tells of it
	runsLate           // answerLateCalls runs the calls
	cutAfterRun        // calls run, and their answers are lost
)

// A faultyStore is a shared store in memory that fails in each way that the
// contract allows.
type faultyStore struct {
	*memory.Store

	mu     sync.Mutex
	health health
	late   []func()
	// before runs ahead of each call that the store is well for.
	before func(store.Op)
}

func (s *faultyStore) set(h health) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health = h
}

func (s *faultyStore) Apply(_ context.Context, op store.Op, maxWait int64, entries []store.Entry) error {
	s.mu.Lock()
	health, before := s.health, s.before
	s.mu.Unlock()
	switch health {
	case well:
		if before != nil {
			before(op)
		}
		s.ApplyHere(op, maxWait, entries)
		return nil
	case down:
		return store.MarkNotRun(errors.New("down"))
	case cutAfterRun:
		s.ApplyHere(op, maxWait, slices.Clone(entries))
		return errors.New("cut")
	}

	entries = slices.Clone(entries)
	run := sync.OnceFunc(func() { s.ApplyHere(op, maxWait, entries) })
	if health == answersLate {
		run()
	}
	pending := store.NewPending(errors.New("timeout"))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.late = append(s.late, func() {
		run()
		pending.Resolve(entries, slices.Repeat([]store.Fate{store.Ran}, len(entries)))
	})
	return pending
}

func (s *faultyStore) answerLateCalls() {
	s.mu.Lock()
	late := s.late
	s.late = nil
	s.mu.Unlock()
	for _, answer := range late {
		answer()
	}
}

// recover makes the store well, and gives the backlogs the two seconds that
// they are allowed.
func (s *faultyStore) recover() {
	s.set(well)
	s.answerLateCalls()
	time.Sleep(2 * time.Second)
	synctest.Wait()
}

// used is what the store itself holds against the key under the limiter's first limit.
func (s *faultyStore) used(l *engine.Limiter, key string) int64 {
	return s.InUse(l.Limits()[0], key)
}

// An instance is one process's backend, with all that it has reported.
type instance struct {
	*engine.Backend
	reportCount func(int) // set once the instances are being counted

	mu       sync.Mutex
	log      strings.Builder
	degraded int
	total    engine.BacklogProgress
}

func newFaultyStore() *faultyStore {
	return &faultyStore{Store: memory.New(memory.Options{})}
}

func newInstance(t *testing.T, remote *faultyStore) *instance {
	in := new(instance)
	in.Backend = engine.NewSharedBackend(remote, engine.SharedOptions{
		Log:            slog.New(slog.NewTextHandler(in, nil)),
		CountInstances: func(report func(int)) { in.reportCount = report },
		Degraded: func(error) {
			in.mu.Lock()
			defer in.mu.Unlock()
			in.degraded++
		},
		Backlog: func(p engine.BacklogProgress) {
			in.mu.Lock()
			defer in.mu.Unlock()
			in.total.Sent += p.Sent
			in.total.Doubtful += p.Doubtful
			in.total.Dropped += p.Dropped
			in.total.Waiting = p.Waiting
		},
	})
	t.Cleanup(in.Close)
	return in
}

func shared(t *testing.T) (*faultyStore, *instance) {
	remote := newFaultyStore()
	return remote, newInstance(t, remote)
}

func (in *instance) Write(p []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.log.Write(p)
}

func (in *instance) logged(text string) int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return strings.Count(in.log.String(), text)
}

func (in *instance) progress() engine.BacklogProgress {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.total
}

// spend makes calls of cost 1 until one is refused, and returns how many were admitted.
func spend(t *testing.T, l *engine.Limiter) int64 {
	t.Helper()
	for admitted := int64(0); ; admitted++ {
		r, err := engine.Reserve(t.Context(), engine.NoDeadline, flat(l, 1))
		if err != nil || admitted > 10_000 {
			t.Fatalf("after %d calls: %v", admitted, err)
		}
		if r.Outcome != engine.Allowed {
			return admitted
		}
	}
}

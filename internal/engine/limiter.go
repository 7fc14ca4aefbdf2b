// Package engine turns charges into a decision: it stacks limits, applies
// shadow rules and failure modes, and follows reservations to their end.
package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/memory"
)

const (
	// MaxLimits is the most limits that one limiter stacks.
	MaxLimits = 64
	// MaxCharges is the most charges in one call.
	MaxCharges = 1024
	// MaxInstances is the most instances that a limit is divided among.
	MaxInstances = 1_000_000
)

// FailureMode says what a limiter does while its shared store fails.
type FailureMode uint8

// The failure modes.
const (
	FailLocal  FailureMode = iota // enforce this instance's share in memory
	FailOpen                      // admit
	FailClosed                    // turn away as unavailable
)

// Config describes a limiter.
type Config struct {
	// Name, with a limit's name and algorithm and a key, identifies a state.
	Name   string
	Limits []algorithm.Spec
	// Backend is nil for a memory store of the limiter's own.
	Backend   *Backend
	OnFailure FailureMode
	// Instances divides the limits under FailLocal; 0 means 1.
	Instances int
	// Shadow makes the limiter count and report, but never refuse or delay.
	Shadow bool
	// MeetQueues lets a call that begins with this limiter meet several leaky
	// buckets, in place of ErrTwoQueues. It then queues in none of them.
	MeetQueues bool
	// Sink hears of Allow, Reserve and Wait, with the key as the client.
	// Callers that know who the client is leave it nil and report themselves.
	Sink observe.Sink
}

// Limiter is a named stack of limits. It does not change once made.
type Limiter struct {
	name      string
	specs     []algorithm.Spec
	limits    []*store.Limit
	shares    []*store.Limit // of each limit, for FailLocal
	backend   *Backend
	onFailure FailureMode
	shadow    bool
	sink      observe.Sink
	// only is set when the limiter is one limit that memory.TakeOne can decide.
	only *store.Limit
	// meetQueues is as in Config.
	meetQueues bool
}

// NewLimiter checks c and returns its limiter.
func NewLimiter(c Config) (*Limiter, error) {
	if strings.TrimSpace(c.Name) == "" {
		return nil, errors.New(`a limiter needs a name, such as "api"`)
	}
	l := &Limiter{name: c.Name, specs: c.Limits, backend: c.Backend, onFailure: c.OnFailure, shadow: c.Shadow, sink: c.Sink}
	l.meetQueues = c.MeetQueues
	if err := l.build(c); err != nil {
		return nil, fmt.Errorf("limiter %.60q: %w", c.Name, err)
	}
	if l.backend == nil {
		l.backend = NewBackend(nil, nil)
		l.backend.private = true
	}
	if len(l.limits) == 1 && memory.CanTakeOne(l.limits[0]) && !l.backend.Shared() && !l.shadow && l.sink == nil {
		l.only = l.limits[0]
	}
	return l, nil
}

func (l *Limiter) build(c Config) error {
	switch {
	case len(c.Limits) == 0 || len(c.Limits) > MaxLimits:
		return fmt.Errorf("give it from 1 to %d limits", MaxLimits)
	case c.Instances < 0 || c.Instances > MaxInstances:
		return fmt.Errorf("the number of instances must be from 1 to %d", MaxInstances)
	case c.OnFailure > FailClosed:
		return errors.New("unknown failure mode: use local, open or closed")
	}
	for i, spec := range c.Limits {
		limit, err := store.NewLimit(c.Name, spec)
		if err != nil {
			return err
		}
		for j, other := range l.limits {
			if other.Name == limit.Name {
				return fmt.Errorf("limits %s and %s are both called %q: give one a name of its own", c.Limits[j], c.Limits[i], limit.Name)
			}
			if other.Kind == algorithm.LeakyBucket && limit.Kind == algorithm.LeakyBucket && !c.Shadow {
				return ErrTwoQueues
			}
		}
		share := *limit
		share.Params = limit.Share(int64(max(c.Instances, 1)))
		l.limits, l.shares = append(l.limits, limit), append(l.shares, &share)
	}
	return nil
}

// Name is the limiter's name.
func (l *Limiter) Name() string { return l.name }

// Limits are the limiter's limits, in the order given. Do not change them.
func (l *Limiter) Limits() []*store.Limit { return l.limits }

// Specs are the limits as they were stated. Do not change them.
func (l *Limiter) Specs() []algorithm.Spec { return l.specs }

// Sink is who hears of the limiter's calls, or nil.
func (l *Limiter) Sink() observe.Sink { return l.sink }

// Backend is where the limiter keeps its state.
func (l *Limiter) Backend() *Backend { return l.backend }

// Inline returns the store and limit for memory.TakeOne, if that can stand in
// for Allow at this cost: the commonest call, without building a Decision.
func (l *Limiter) Inline(cost int64) (*memory.Store, *store.Limit) {
	if l == nil || l.only == nil || cost < 1 || cost > l.only.Capacity {
		return nil, nil
	}
	return l.backend.local, l.only
}

// Package middleware has the steps that limit an HTTP request with one limiter:
// Charge, Admit, and then Serve or a refusal. Package httplimit takes them as
// they are, and package llm adds tokens between them.
package middleware

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gateway/heldbody"
	"github.com/sluice/sluice/internal/httpreply"
)

// Middleware is the settings and state of one httplimit.Handler or
// httplimit.Middleware, however many handlers the latter wraps.
type Middleware struct {
	// Limiter returns nil for a request that is unlimited.
	Limiter func(*http.Request) *engine.Limiter
	// Key is nil, or returns "", to count by address.
	Key func(*http.Request) string
	// Cost is nil for a cost of 1.
	Cost     func(*http.Request) int64
	Skips    []func(*http.Request) bool
	Resolver clientip.Resolver
	Style    httpreply.Style
	// Origins may read refusals.
	Origins []string
	Bodies  heldbody.Budget

	loggedError atomic.Bool
}

// An Option changes the settings of a Middleware. It is what a httplimit.Option is made of.
type Option struct {
	apply func(*Middleware)
}

// NewOption returns the Option that calls apply.
func NewOption(apply func(*Middleware)) Option { return Option{apply} }

// New returns a Middleware that charges limiter, unless an option chooses another.
func New[O ~struct{ apply func(*Middleware) }](limiter *engine.Limiter, options []O) *Middleware {
	m := &Middleware{Limiter: func(*http.Request) *engine.Limiter { return limiter }}
	for _, option := range options {
		if apply := Option(option).apply; apply != nil {
			apply(m)
		}
	}
	return m
}

// Charge returns what to charge for r, or false if r is not limited. cost
// makes the charge's cost of a number of requests.
func (m *Middleware) Charge(r *http.Request, cost func(requests int64) engine.Cost) (engine.Charge, bool) {
	limiter := m.limiterFor(r)
	if limiter == nil {
		return engine.Charge{}, false
	}
	requests := int64(1)
	if m.Cost != nil {
		requests = m.Cost(r)
	}
	return engine.Charge{Limiter: limiter, Key: m.keyOf(r), Cost: cost(requests)}, true
}

func (m *Middleware) limiterFor(r *http.Request) *engine.Limiter {
	if httpreply.IsPreflight(r) {
		return nil
	}
	for _, skip := range m.Skips {
		if skip(r) {
			return nil
		}
	}
	return m.Limiter(r)
}

func (m *Middleware) keyOf(r *http.Request) string {
	if m.Key != nil {
		if key := m.Key(r); key != "" {
			return clientip.OtherKey(key)
		}
	}
	return clientip.TaggedKey(m.Resolver.Addr(r))
}

// Admit decides the charge, and waits for the request's turn. With a refusal,
// it has set that reply's headers, and the caller writes the rest. The
// reservation is never nil.
func (m *Middleware) Admit(reply http.Header, source *heldbody.Source, charge engine.Charge) (*engine.Reservation, *httpreply.Refusal) {
	r := source.Request()
	ctx := r.Context()
	reservation, err := engine.Reserve(ctx, engine.MaxWait(ctx), charge)
	if err == nil && reservation.Delay > 0 {
		err = source.WhileWaiting(func() error { return reservation.Hold(ctx) })
	}

	var refusal *httpreply.Refusal
	switch {
	case err != nil:
		reservation = new(engine.Reservation)
		refusal = m.refusalFor(ctx, err)
	case reservation.Outcome != engine.Allowed:
		m.Style.SetHeaders(reply, &reservation.Decision)
		refusal = new(m.Style.Refusal(&reservation.Decision))
	default:
		return reservation, nil
	}
	httpreply.AllowOrigin(reply, r.Header.Get("Origin"), m.Origins)
	return reservation, refusal
}

// refusalFor answers a request that got no decision, or did not live to its turn.
func (m *Middleware) refusalFor(ctx context.Context, err error) *httpreply.Refusal {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return new(m.Style.Refusal(&engine.Decision{Outcome: engine.Unavailable}))
	}
	if !m.loggedError.Swap(true) {
		slog.ErrorContext(ctx, "httplimit cannot decide a request; further errors are not logged", "error", err)
	}
	return &httpreply.Refusal{Status: http.StatusInternalServerError, Code: "RATE_LIMITER_ERROR", Message: err.Error()}
}

// Serve passes an admitted request to next, with the limit headers on its
// reply, and then frees its slots.
func (m *Middleware) Serve(w http.ResponseWriter, r *http.Request, next http.Handler, reservation *engine.Reservation) {
	limited := m.Style.NewWriter(w, &reservation.Decision)
	defer func() {
		limited.Finish()
		_ = reservation.Settle(r.Context()) // the store reports its own failures, and a lease runs out
	}()
	next.ServeHTTP(limited, r)
}

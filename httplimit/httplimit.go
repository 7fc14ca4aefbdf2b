// Package httplimit is net/http middleware for a sluice.Limiter.
//
//	handler = httplimit.Handler(handler, lim, httplimit.ByIP())
//
// Every reply to a limited request carries the X-RateLimit-*, RateLimit and
// RateLimit-Policy headers. A refused request gets a JSON 429 with Retry-After,
// before the handler runs and before its body is read. A cost that can never fit
// gets 413, and a failed store under sluice.FailClosed gets 503.
//
// A leaky bucket holds a request until its turn, and a concurrency slot is held
// until the handler returns. Browsers' CORS preflights are not counted. Flushing,
// hijacking and http.ResponseController work as they do without the middleware.
package httplimit

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
)

// Handler limits the requests to next. Without a By option it keys them by
// client address. A nil lim limits nothing, unless WithLimiter chooses one.
func Handler(next http.Handler, lim *sluice.Limiter, options ...Option) http.Handler {
	h := &handler{next: next, limiter: func(*http.Request) *sluice.Limiter { return lim }}
	h.meter, _ = next.(httpreply.Meter)
	for _, option := range options {
		if option.apply != nil {
			option.apply(h)
		}
	}
	return h
}

// Middleware is Handler in the form that routers take.
func Middleware(lim *sluice.Limiter, options ...Option) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return Handler(next, lim, options...) }
}

type handler struct {
	next     http.Handler
	meter    httpreply.Meter // next, if its requests cost tokens
	limiter  func(*http.Request) *sluice.Limiter
	key      func(*http.Request) string
	cost     func(*http.Request) int64
	skips    []func(*http.Request) bool
	resolver clientip.Resolver
	style    httpreply.Style
	origins  []string
	queued   httpreply.Room // the bodies read ahead
	logged   atomic.Bool
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	lim := h.limiterFor(r)
	if lim == nil {
		h.next.ServeHTTP(w, r)
		return
	}
	cost := int64(1)
	if h.cost != nil {
		cost = h.cost(r)
	}
	ctx := r.Context()
	charge := engine.Charge{Limiter: (*engine.Limiter)(lim), Key: h.keyOf(r), Cost: engine.Flat(cost)}
	if h.meter != nil {
		charge.Cost = engine.Requests(cost)
		charge.Cost = h.meter.Price(r, charge)
	}
	reservation, err := engine.Reserve(ctx, engine.MaxWait(ctx), charge)
	if err != nil {
		h.fail(w, r, err)
		return
	}
	if reservation.Outcome != engine.Allowed {
		h.style.SetHeaders(w.Header(), &reservation.Decision)
		h.refuse(w, r, h.style.Refusal(&reservation.Decision), &reservation.Decision)
		return
	}
	if r, err = httpreply.Hold(r, reservation, &h.queued); err != nil {
		h.fail(w, r, err)
		return
	}
	limited := h.style.NewWriter(w, &reservation.Decision)
	defer func() {
		limited.Finish()
		_ = reservation.Settle(ctx) // the store reports its own failures, and a lease runs out
	}()
	if h.meter != nil {
		h.meter.Serve(limited, r, h.style, reservation)
		return
	}
	h.next.ServeHTTP(limited, r)
}

func (h *handler) limiterFor(r *http.Request) *sluice.Limiter {
	if httpreply.IsPreflight(r) {
		return nil
	}
	for _, skip := range h.skips {
		if skip(r) {
			return nil
		}
	}
	return h.limiter(r)
}

// fail answers a request that got no decision, or did not live to its turn.
func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		h.refuse(w, r, h.style.Refusal(&engine.Decision{Outcome: engine.Unavailable}), nil)
		return
	}
	if !h.logged.Swap(true) {
		slog.ErrorContext(r.Context(), "httplimit cannot decide a request; further errors are not logged", "error", err)
	}
	h.refuse(w, r, httpreply.Refusal{Status: http.StatusInternalServerError, Code: "RATE_LIMITER_ERROR", Message: err.Error()}, nil)
}

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, refusal httpreply.Refusal, d *engine.Decision) {
	httpreply.AllowOrigin(w.Header(), r.Header.Get("Origin"), h.origins)
	if h.meter != nil {
		h.meter.Refuse(w, r, h.style, refusal, d)
		return
	}
	refusal.Write(w)
}

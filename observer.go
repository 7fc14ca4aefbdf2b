package sluice

import "github.com/sluice/sluice/internal/observe"

// An Observer is a set of optional functions that receive events: Request,
// Decision, Tokens, Store, Breaker, Reload, Retry, Fallback and Cache. They run
// on the path of the request, from many goroutines at once. Package promlimit
// has an Observer for Prometheus.
type Observer = observe.Observer

// The events that an Observer receives.
type (
	RequestEvent  = observe.Request
	DecisionEvent = observe.Decision
	TokensEvent   = observe.Tokens
	StoreEvent    = observe.StoreCall
	BreakerEvent  = observe.Breaker
	ReloadEvent   = observe.Reload
	RetryEvent    = observe.Retry
	FallbackEvent = observe.Fallback
	CacheEvent    = observe.CacheLookup
)

// An EventOutcome is what became of the request in a RequestEvent or DecisionEvent.
// Its String is the label that metrics use, such as "shadow_refused".
type EventOutcome = observe.Outcome

// The outcomes of events.
const (
	EventAllowed       = observe.Allowed
	EventDelayed       = observe.Delayed       // admitted after waiting for its turn
	EventRefused       = observe.Refused       // over a limit, or too costly ever to fit
	EventShadowRefused = observe.ShadowRefused // admitted, but a shadow rule would have refused it
	EventUnavailable   = observe.Unavailable   // turned away because the store failed
)

// WithObserver reports each call that the limiter admits or refuses to o, as a
// RequestEvent and a DecisionEvent whose Client is the key.
func WithObserver(o *Observer) Option {
	return optionFunc(func(s *settings) { s.Observer = o })
}

package sluice

import "github.com/sluice/sluice/internal/observe"

// An Observer is a struct of optional functions that receive events:
//
//	Request  func(RequestEvent)
//	Decision func(DecisionEvent)
//	Tokens   func(TokensEvent)
//	Store    func(StoreEvent)
//	Breaker  func(BreakerEvent)
//	Reload   func(ReloadEvent)
//	Retry    func(RetryEvent)
//	Fallback func(FallbackEvent)
//	Cache    func(CacheEvent)
//
// They run on the path of the request, from many goroutines at once, so they
// must be quick. Package promlimit has an Observer for Prometheus.
type Observer = observe.Observer

// A RequestEvent comes once for each call that met a limit, however many rules
// judged it. Its fields are:
//
//	Outcome     EventOutcome  // never EventShadowRefused
//	Client      string        // the key; under a policy, the client's id or address
//	Plan        string        // that of a recognised client
//	Rule, Limit string        // what turned the call away, if anything did
//	Took        time.Duration // spent deciding, without Queued
//	Queued      time.Duration // held for its turn
type RequestEvent = observe.Request

// A DecisionEvent is the verdict of one rule, or limiter, on one call. When a
// call is turned away, only the rules that did so report. Its fields are:
//
//	Rule, Plan string // Plan is empty where the rule has no plans
//	Outcome    EventOutcome
//	Limit      string // the limit that refused, if one did
//	Client     string // as in RequestEvent
//	Suspect    bool   // refused while within the longest limit of its plan
type DecisionEvent = observe.Decision

// A TokensEvent counts the tokens of a call to a language model. Its fields are:
//
//	Rule          string
//	Reserved      int64 // reported before the call, and the rest after it
//	Input, Output int64 // used
//	Cached        int64 // further input, read from the provider's prompt cache
type TokensEvent = observe.Tokens

// A StoreEvent is one round trip to a shared store, which may carry many
// decisions. Its fields are:
//
//	Took time.Duration
//	Err  error // nil on success
type StoreEvent = observe.StoreCall

// A BreakerEvent says that calls to a shared store have stopped or resumed. Its
// field is:
//
//	Open bool // true while the store is bypassed
type BreakerEvent = observe.Breaker

// A ReloadEvent is one attempt to replace the running policy. Its field is:
//
//	Err error // why the old policy stays in force, or nil
type ReloadEvent = observe.Reload

// A RetryEvent is a call sent again to an upstream. Its fields are:
//
//	Status int           // of the failed attempt, or 0 if it had no reply
//	Wait   time.Duration // the pause before the next attempt
type RetryEvent = observe.Retry

// A FallbackEvent is a call moved from one target to the next. Its fields are:
//
//	From, To string // the targets' names
type FallbackEvent = observe.Fallback

// A CacheEvent is one look in the reply cache. Its field is:
//
//	Hit bool
type CacheEvent = observe.CacheLookup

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

package observe

import "time"

// An Outcome is what became of a request.
type Outcome uint8

// The outcomes.
const (
	Allowed       Outcome = iota // admitted at once
	Delayed                      // admitted after waiting for its turn
	Refused                      // over a limit, or too costly ever to fit
	ShadowRefused                // admitted, but a shadow rule would have refused it
	Unavailable                  // turned away because the store failed

	// Outcomes is how many there are.
	Outcomes = int(iota)
)

// String returns the outcome as it is spelled in metrics.
func (o Outcome) String() string {
	return [Outcomes]string{"allowed", "delayed", "refused", "shadow_refused", "unavailable"}[o]
}

// A Request is reported once for each call or request that met a limit,
// however many rules judged it.
type Request struct {
	// Outcome is what the caller saw, so it is never ShadowRefused.
	Outcome Outcome
	// Client is the id of a recognised client, or else its address. For a
	// limiter that is called directly it is the key. It is never a credential
	// that Sluice read from a request, and it is unfit for a metric label.
	Client string
	// Plan is that of a recognised client. Unlike a Decision's, it may be a
	// name that the policy does not hold.
	Plan string
	// Rule and Limit name what turned the request away, if anything did.
	Rule, Limit string
	// Took is the time spent deciding, without Queued.
	Took time.Duration
	// Queued is the time that the request is held for its turn.
	Queued time.Duration
}

// A Decision is the verdict of one rule, or limiter, on one request. When a
// request is turned away, only the rules that turned it away report.
type Decision struct {
	// Rule and Plan are names from the policy, never from the request. Plan is
	// empty where the rule has no plans.
	Rule, Plan string
	Outcome    Outcome
	// Limit names the limit that refused, if one did.
	Limit string
	// Client is as in Request.
	Client string
	// Suspect marks a suspected false positive: a recognised client was turned
	// away while within the longest limit of its plan.
	Suspect bool
}

// Tokens counts language model tokens under a rule. Reserved is reported
// before the call, and the rest once its usage is known.
type Tokens struct {
	Rule     string
	Reserved int64
	// Input and Output were used. Cached is further input, which the provider
	// read from its prompt cache.
	Input, Output, Cached int64
}

// A StoreCall is one round trip to a shared store. It may carry many decisions.
type StoreCall struct {
	Took time.Duration
	// Err is nil on success. A caller that gives up is not a failure.
	Err error
}

// A Breaker event says that calls to a shared store have stopped or resumed.
type Breaker struct {
	// Open is true while the store is bypassed and only probes reach it.
	Open bool
}

// A Reload is one attempt to replace the running policy.
type Reload struct {
	// Err is why the old policy stays in force, or nil.
	Err error
}

// A Retry is a call sent again to an upstream.
type Retry struct {
	// Status is that of the failed attempt, or 0 if it had no reply.
	Status int
	// Wait is the pause before the next attempt.
	Wait time.Duration
}

// A Fallback is a call moved from one target to the next.
type Fallback struct {
	// From and To are the names of the configured targets.
	From, To string
}

// A CacheLookup is one look in the reply cache.
type CacheLookup struct {
	Hit bool
}

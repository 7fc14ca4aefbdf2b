package httpclient

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/outbound"
)

// RetryConfig describes how calls are sent again.
type RetryConfig struct {
	// Retries is how many attempts follow the first: 5 by default, and none if negative.
	Retries int
	// FirstWait is the pause before the first retry, 1 s by default. It doubles
	// with each retry, and up to a quarter is taken off at random.
	FirstWait time.Duration
	// MaxWait is the longest pause, 60 s by default. If the server asks for a
	// longer one, its refusal is returned at once.
	MaxWait  time.Duration
	Observer *sluice.Observer
}

// Retry sends a call again after a refusal or a failure that may pass, never
// sooner than the server asks. A call that may have taken effect is repeated
// only if its method is idempotent or it has an Idempotency-Key header.
//
// On giving up it returns the last real reply, with "X-Should-Retry: false" so
// that the OpenAI and Anthropic SDKs add no attempts of their own.
func Retry(next http.RoundTripper, c RetryConfig) (http.RoundTripper, error) {
	if c.FirstWait < 0 || c.MaxWait < 0 {
		return nil, errors.New("httpclient: FirstWait and MaxWait cannot be negative")
	}
	if c.Retries < 0 {
		return orDefault(next), nil
	}
	return outbound.AsTransport(&outbound.Retry{
		Next:      sender(next),
		Retries:   cmp.Or(c.Retries, 5),
		FirstWait: cmp.Or(c.FirstWait, outbound.FirstWait),
		MaxWait:   cmp.Or(c.MaxWait, time.Minute),
		Observer:  c.Observer,
	}), nil
}

package httplimit

import (
	"net/http"
	"net/netip"

	"github.com/sluice/sluice"
)

// An Option configures Handler.
type Option struct {
	apply func(*handler)
}

// WithLimiter chooses the limiter for each request, as by the client's plan.
// Where choose returns nil, the request is unlimited.
func WithLimiter(choose func(*http.Request) *sluice.Limiter) Option {
	return Option{func(h *handler) {
		if choose != nil {
			h.limiter = choose
		}
	}}
}

// WithCost charges each request what cost returns, in place of 1. A negative
// cost gets the request a 500.
func WithCost(cost func(*http.Request) int64) Option {
	return Option{func(h *handler) { h.cost = cost }}
}

// Skip passes on the requests for which skip is true, uncounted and without
// limit headers. It may be given more than once.
func Skip(skip func(*http.Request) bool) Option {
	return Option{func(h *handler) {
		if skip != nil {
			h.skips = append(h.skips, skip)
		}
	}}
}

// WithTrustedProxies believes peers in these ranges about the client's address.
// X-Forwarded-For is read from the right, up to the first address outside them.
// Without this option the header is ignored.
func WithTrustedProxies(ranges ...netip.Prefix) Option {
	return Option{func(h *handler) { h.resolver.Trusted = append(h.resolver.Trusted, ranges...) }}
}

// WithAddressHeader has trusted proxies give the client's address in the named
// header, such as X-Real-IP or Forwarded, in place of X-Forwarded-For.
func WithAddressHeader(name string) Option {
	return Option{func(h *handler) { h.resolver.Header = name }}
}

// WithMessage replaces the message in the body of a 429. It expands
// {retry_after}, {limit} and {window}.
func WithMessage(message string) Option {
	return Option{func(h *handler) { h.style.Message = message }}
}

// WithCORS lets pages of these origins read refusals and their limit headers.
// An origin is written like "https://app.example.com", or "*" for any. Other
// replies are left to the program's own CORS handling.
func WithCORS(origins ...string) Option {
	return Option{func(h *handler) { h.origins = append(h.origins, origins...) }}
}

// WithoutXRateLimitHeaders leaves out X-RateLimit-Limit, -Remaining and -Reset.
func WithoutXRateLimitHeaders() Option {
	return Option{func(h *handler) { h.style.NoXRateLimit = true }}
}

// WithoutRateLimitHeaders leaves out RateLimit and RateLimit-Policy.
func WithoutRateLimitHeaders() Option {
	return Option{func(h *handler) { h.style.NoRateLimit = true }}
}

// Package httpclient calls a rate-limited API as fast as its limits allow,
// with few refusals and no lost call.
//
// [New] returns an [http.Client] to use directly or to hand to an SDK. With an
// empty [Config] it retries what is safe to retry and follows the limits that
// replies report:
//
//	client, err := httpclient.New(httpclient.Config{})
//
// The client is four round trippers, each of which also works alone. From the
// outside in:
//
//   - [Cache] answers identical requests locally.
//   - [Retry] sends a call again, with backoff.
//   - [Fallback] moves a call to the next provider, and paces each one.
//   - [Pace] queues calls for stated and learned limits.
//
// All of them are safe for concurrent use, and none needs closing. Share one
// client among the callers of an API: its queue is what keeps them in step. In
// every config a zero field means its default, and a nil round tripper means
// [http.DefaultTransport].
//
// Request bodies of up to 32 MiB are read into memory before they are sent, so
// the package does not suit calls that stream in both directions.
package httpclient

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/outbound"
)

// Config describes a whole client.
type Config struct {
	// Transport sends the requests.
	Transport http.RoundTripper
	// Cache is off unless it has a TTL.
	Cache CacheConfig
	Retry RetryConfig
	// Fallback is off unless it has targets.
	Fallback FallbackConfig
	// Pace applies to each target where there are targets.
	Pace PaceConfig
	// Observer stands in for each of the above that has none.
	Observer *sluice.Observer
}

// New returns a client that retries and paces, and that caches and falls back
// if c says so. It has no timeout: give requests a context with a deadline.
func New(c Config) (*http.Client, error) {
	c.Cache.Observer = cmp.Or(c.Cache.Observer, c.Observer)
	c.Retry.Observer = cmp.Or(c.Retry.Observer, c.Observer)
	c.Fallback.Observer = cmp.Or(c.Fallback.Observer, c.Observer)

	transport, err := c.paced()
	if err != nil {
		return nil, err
	}
	transport, err = Retry(transport, c.Retry)
	if err != nil {
		return nil, err
	}
	if c.Cache.TTL != 0 || c.Cache.MaxBytes != 0 {
		transport, err = Cache(transport, c.Cache)
		if err != nil {
			return nil, err
		}
	}
	bottom := &http.Client{Transport: c.Transport}
	return &http.Client{Transport: stack{transport, bottom}}, nil
}

// paced returns the innermost layer: a Fallback if there are targets, and
// otherwise a Pace.
func (c Config) paced() (http.RoundTripper, error) {
	if len(c.Fallback.Targets) > 0 {
		return Fallback(c.Transport, c.Fallback, c.Pace)
	}
	if c.Fallback.SpillAfter != 0 {
		return nil, errors.New("httpclient: Fallback.SpillAfter needs Fallback.Targets")
	}
	return Pace(c.Transport, c.Pace)
}

// A stack lets [http.Client.CloseIdleConnections] reach the transport at its bottom.
type stack struct {
	http.RoundTripper
	bottom *http.Client
}

func (s stack) CloseIdleConnections() { s.bottom.CloseIdleConnections() }

// sender returns next as the layer below one of this package's.
func sender(next http.RoundTripper) outbound.Sender {
	return outbound.AsSender(orDefault(next))
}

func orDefault(next http.RoundTripper) http.RoundTripper {
	if next == nil {
		return http.DefaultTransport
	}
	return next
}

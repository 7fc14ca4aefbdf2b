package httpclient

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/outbound"
)

// Errors for a request that was not sent. Test for them with [errors.Is].
var (
	// ErrQueueFull says that QueueSize requests, or 1 GiB of bodies, are waiting already.
	ErrQueueFull = outbound.ErrQueueFull
	// ErrQueueTimeout says that there is no room within QueueTimeout or the
	// request's deadline. It comes as soon as that is certain.
	ErrQueueTimeout = outbound.ErrQueueTimeout
	// ErrTooCostly says that the request alone is more than a stated limit
	// holds, or that a limit is 0.
	ErrTooCostly = outbound.ErrTooCostly
	// ErrNoTarget says that every target had to be skipped. The text says why.
	ErrNoTarget = outbound.ErrNoTarget
)

// PaceConfig describes the limits that requests wait for, and their queue.
type PaceConfig struct {
	// Limits apply to each host. The request limit with the shortest period is
	// spread evenly, unless it has a burst or an algorithm or lasts a day or
	// more. Token limits apply to calls to language models.
	Limits []sluice.Limit
	// Store shares the limits with other processes that use the same Name.
	Store sluice.Store
	// Name keeps the limits apart from others in Store: "httpclient" by default.
	Name string
	// QueueSize is how many requests may wait: 10,000 by default.
	QueueSize int
	// QueueTimeout is how long one may wait: 10 minutes by default.
	QueueTimeout time.Duration
}

// Pace holds requests, in order of arrival, until there is room under the
// stated limits and under those that the server's replies report. After a 429
// it pauses all requests for that host and credential, and resumes gradually.
func Pace(next http.RoundTripper, c PaceConfig) (http.RoundTripper, error) {
	config, err := c.resolve()
	if err != nil {
		return nil, fmt.Errorf("httpclient: %w", err)
	}
	pacer, err := outbound.NewPacer(sender(next), config)
	if err != nil {
		return nil, fmt.Errorf("httpclient: %w", err)
	}
	return outbound.AsTransport(pacer), nil
}

func (c PaceConfig) resolve() (config outbound.PaceConfig, err error) {
	config = outbound.PaceConfig{
		Name: cmp.Or(c.Name, "httpclient"), QueueSize: cmp.Or(c.QueueSize, 10_000), QueueTimeout: cmp.Or(c.QueueTimeout, 10*time.Minute),
	}
	if c.QueueSize < 0 || c.QueueTimeout < 0 {
		return config, errors.New("QueueSize and QueueTimeout cannot be negative")
	}
	if config.Limits, err = c.specs(c.Limits); err == nil && c.Store != nil {
		if _, err = c.specs([]sluice.Limit{sluice.PerSecond(1)}); err == nil { // the store is checked even with no limits
			config.Backend = engine.BackendOf(c.Store)
		}
	}
	return config, err
}

// specs opens limits up, and has them checked as any limiter's are.
func (c PaceConfig) specs(limits []sluice.Limit) ([]algorithm.Spec, error) {
	if len(limits) == 0 {
		return nil, nil
	}
	var options []sluice.Option
	for _, limit := range limits {
		options = append(options, limit)
	}
	if c.Store != nil {
		options = append(options, sluice.WithStore(c.Store))
	}
	limiter, err := sluice.New(cmp.Or(c.Name, "httpclient"), options...)
	if err != nil {
		return nil, err
	}
	return (*engine.Limiter)(limiter).Specs(), nil
}

package outbound

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/outbound/feedback"
)

const (
	// ShouldRetry is the header with which the official SDKs are told not to retry.
	ShouldRetry = "X-Should-Retry"
	// FirstWait is the usual pause before the first retry.
	FirstWait = time.Second
)

// Retry sends a call again when that is safe and may help.
type Retry struct {
	Next    http.RoundTripper
	Retries int
	// FirstWait doubles with each retry, up to MaxWait. A server that asks for
	// more than MaxWait has its refusal returned.
	FirstWait, MaxWait time.Duration
	Observer           *sluice.Observer
}

// A SpentError is the failure of the last of several attempts.
type SpentError struct{ Err error }

func (e *SpentError) Error() string { return "after retrying: " + e.Err.Error() }
func (e *SpentError) Unwrap() error { return e.Err }

// RoundTrip implements [http.RoundTripper].
func (r *Retry) RoundTrip(req *http.Request) (*http.Response, error) {
	if r.Retries == 0 {
		return r.Next.RoundTrip(req)
	}
	c, err := hold(req)
	if err != nil {
		return nil, err
	}
	ctx := req.Context()
	var last *http.Response // the latest real reply, in memory
	for attempt := 0; ; attempt++ {
		resp, err := r.Next.RoundTrip(c.request(ctx))
		var verdict feedback.Verdict
		if err == nil {
			if verdict = feedback.Judge(resp, c.model != nil); !refused(resp, verdict) {
				return resp, nil
			}
		} else if ctx.Err() != nil {
			return nil, err
		}
		curable := c.curable(resp, verdict, err)
		wait, inTime := r.wait(ctx, attempt, verdict.Wait)
		if !curable || !inTime || attempt == r.Retries || !c.rewind() {
			// Left to the caller's judgement are a queue with no room, and a
			// single failure that is only unsafe to repeat.
			_, queued := errors.AsType[*QueueError](err)
			final := !queued && (attempt > 0 || curable && c.whole || verdict.Kind >= feedback.OutOfCredit)
			if err != nil && !c.idempotent() && !unsent(err) {
				last = nil // an earlier refusal would hide that this attempt may have run
			}
			return giveUp(resp, last, err, final)
		}
		event := sluice.RetryEvent{Wait: wait}
		if err == nil {
			event.Status, last = resp.StatusCode, shelve(resp, verdict)
		}
		if r.Observer != nil && r.Observer.Retry != nil {
			r.Observer.Retry(event)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			c.drop()
			return nil, context.Cause(ctx)
		}
	}
}

func refused(resp *http.Response, v feedback.Verdict) bool {
	return v.Kind != feedback.Answered || resp.StatusCode >= 400 && resp.Header.Get(ShouldRetry) == "true"
}

// curable reports whether another attempt is safe and may turn out better.
func (c *call) curable(resp *http.Response, v feedback.Verdict, err error) bool {
	if err != nil {
		return transient(err) && (unsent(err) || c.idempotent())
	}
	switch advice := resp.Header.Get(ShouldRetry); {
	case v.Kind >= feedback.OutOfCredit, advice == "false":
		return false
	case advice == "true":
		return true
	}
	return v.Kind != feedback.Failed || c.idempotent()
}

// rewind readies the body for another attempt, if that can be done.
func (c *call) rewind() bool {
	if c.whole || c.req.GetBody == nil {
		return c.whole
	}
	body, err := c.req.GetBody()
	if err != nil {
		return false
	}
	again := *c.req
	again.Body, c.req = body, &again
	return true
}

// wait returns the pause before the next attempt, and whether there is time for it.
func (r *Retry) wait(ctx context.Context, attempt int, least time.Duration) (time.Duration, bool) {
	jitter := rand.Float64() //nolint:gosec // Spreads callers out; not a secret.
	backoff := doubled(r.FirstWait, attempt, r.MaxWait)
	backoff -= time.Duration(float64(backoff) * jitter / 4)
	wait := min(max(backoff, least+time.Duration(float64(min(least/10, time.Second))*jitter)), r.MaxWait)
	now := time.Now()
	return wait, least <= r.MaxWait && deadline(ctx, now.Add(wait+1)).Sub(now) > wait
}

func doubled(d time.Duration, times int, most time.Duration) time.Duration {
	if times >= 62 || d > most>>times {
		return most
	}
	return d << times
}

// giveUp returns the last real reply, marked if final so that an SDK does not start over.
func giveUp(resp, last *http.Response, err error, final bool) (*http.Response, error) {
	if err != nil {
		if resp = last; resp == nil && final {
			return nil, &SpentError{err}
		} else if resp == nil {
			return nil, err
		}
	}
	if final {
		if resp.Header == nil {
			resp.Header = http.Header{}
		}
		resp.Header.Set(ShouldRetry, "false")
	}
	return resp, nil
}

// shelve frees the connection of a refusal and returns the refusal in memory,
// or nil if it was too long to keep.
func shelve(resp *http.Response, v feedback.Verdict) *http.Response {
	_ = resp.Body.Close()
	if v.Body == nil {
		return nil
	}
	resp.Body = io.NopCloser(bytes.NewReader(v.Body))
	return resp
}

// unsent reports whether an error shows that the server never saw the request.
func unsent(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" || op.Op == "proxyconnect"
	}
	_, queued := errors.AsType[*QueueError](err)
	return queued || strings.HasSuffix(err.Error(), "TLS handshake timeout")
}

// transient reports whether an error is the network's, as opposed to a bad
// URL, a bad certificate or a limit on this side.
func transient(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert
	}
	if _, ok := errors.AsType[net.Error](err); ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return true
	}
	// net/http does not export these.
	text := err.Error()
	return strings.Contains(text, "http2: ") || strings.Contains(text, "stream error: ") || strings.Contains(text, "server closed idle connection")
}

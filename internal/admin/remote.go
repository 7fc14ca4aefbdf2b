package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/policy/rules"
)

const (
	remoteTimeout = 15 * time.Second
	// maxReply has room for the longest report.
	maxReply = 1 << 30
)

// Remote calls the admin API of a running instance.
type Remote struct {
	base  *url.URL
	token string
}

// An APIError is the API's own account of why it did not do as asked.
type APIError struct {
	Status  int    `json:"-"`
	Message string `json:"message"`
}

func (e *APIError) Error() string { return e.Message }

// NewRemote takes the listener as it is written in a policy, or as a URL.
func NewRemote(address, token string) (*Remote, error) {
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.User != nil || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("write the admin listener as host:port, or as an http:// or https:// URL")
	}
	return &Remote{base, strings.TrimSpace(token)}, nil
}

// Usage asks what is left for a key.
func (c *Remote) Usage(ctx context.Context, rule string, key rules.Key, plan string) (*Usage, error) {
	text, single := key[""]
	if !single {
		parts, err := json.Marshal(key)
		if err != nil {
			return nil, err
		}
		text = string(parts)
	}
	target := c.base.JoinPath("v1/usage")
	target.RawQuery = url.Values{"rule": {rule}, "key": {text}, "plan": {plan}}.Encode()
	return c.call(ctx, http.MethodGet, target, nil)
}

// Reset makes a key fresh, and returns what is then left.
func (c *Remote) Reset(ctx context.Context, rule string, key rules.Key, note string) (*Usage, error) {
	body, err := json.Marshal(resetRequest{Rule: rule, Key: key, Note: note})
	if err != nil {
		return nil, err
	}
	return c.call(ctx, http.MethodPost, c.base.JoinPath("v1/reset"), body)
}

func (c *Remote) call(ctx context.Context, method string, target *url.URL, body []byte) (*Usage, error) {
	usage := new(Usage)
	err := c.send(ctx, exchange{
		method:   method,
		target:   target,
		body:     body,
		timeout:  remoteTimeout,
		answer:   usage,
		isAnswer: func() bool { return usage.Limits != nil },
	})
	if err != nil {
		return nil, err
	}
	return usage, nil
}

// An exchange is one request to the API, and the place for its reply.
type exchange struct {
	method  string
	target  *url.URL
	body    []byte
	timeout time.Duration
	// idempotencyKey may be empty.
	idempotencyKey string
	answer         any
	// isAnswer tells the API's reply, once decoded, from another server's JSON.
	isAnswer func() bool
}

func (c *Remote) send(ctx context.Context, e exchange) error {
	request, err := http.NewRequestWithContext(ctx, e.method, e.target.String(), bytes.NewReader(e.body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.idempotencyKey != "" {
		request.Header.Set("Idempotency-Key", e.idempotencyKey)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	reply, err := (&http.Client{Timeout: e.timeout}).Do(request)
	if err != nil {
		// Unwrapped, since the outer error quotes the URL and with it the key.
		return fmt.Errorf("no answer from the admin listener at %s: %w", c.base.Host, errors.Unwrap(err))
	}
	defer reply.Body.Close()

	decoder := json.NewDecoder(io.LimitReader(reply.Body, maxReply))
	if reply.StatusCode < http.StatusMultipleChoices {
		if decoder.Decode(e.answer) == nil && e.isAnswer() {
			return nil
		}
	} else {
		var failure struct {
			Error *APIError `json:"error"`
		}
		if decoder.Decode(&failure) == nil && failure.Error != nil {
			failure.Error.Status = reply.StatusCode
			return failure.Error
		}
	}
	return fmt.Errorf("%s answered %d, but not as an admin listener does; is it the gateway's port?", c.base.Host, reply.StatusCode)
}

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
)

const (
	remoteTimeout = 15 * time.Second
	maxReply      = 1 << 20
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

// Usage asks what is left for a key: a string, or a map of its parts.
func (c *Remote) Usage(ctx context.Context, rule string, key any, plan string) (*Usage, error) {
	text, single := key.(string)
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
func (c *Remote) Reset(ctx context.Context, rule string, key any) (*Usage, error) {
	body, err := json.Marshal(map[string]any{"rule": rule, "key": key})
	if err != nil {
		return nil, err
	}
	return c.call(ctx, http.MethodPost, c.base.JoinPath("v1/reset"), body)
}

func (c *Remote) call(ctx context.Context, method string, target *url.URL, body []byte) (*Usage, error) {
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	reply, err := (&http.Client{Timeout: remoteTimeout}).Do(request)
	if err != nil {
		// Unwrapped, since the outer error quotes the URL and with it the key.
		return nil, fmt.Errorf("no answer from the admin listener at %s: %w", c.base.Host, errors.Unwrap(err))
	}
	defer reply.Body.Close()

	var answer struct {
		Usage
		Error *APIError `json:"error"`
	}
	err = json.NewDecoder(io.LimitReader(reply.Body, maxReply)).Decode(&answer)
	switch {
	case err == nil && answer.Error != nil:
		answer.Error.Status = reply.StatusCode
		return nil, answer.Error
	case err != nil || reply.StatusCode != http.StatusOK || answer.Limits == nil:
		return nil, fmt.Errorf("%s answered %d, but not as an admin listener does; is it the gateway's port?", c.base.Host, reply.StatusCode)
	}
	return &answer.Usage, nil
}

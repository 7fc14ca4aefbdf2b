// Package outbound holds the round trippers that call someone else's limited
// API. They nest in this order: [Cache], [Retry], [Fallback], and one [Pacer]
// for each target. Each also works alone.
package outbound

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/llm/llmapi"
)

// MaxBody is the largest request body that is kept in memory to be sent again.
// A larger one is streamed, once.
const MaxBody = 32 << 20

// A call is a request whose body has been read, so that it can be sent many times.
type call struct {
	req  *http.Request
	body []byte
	// whole is false for a body beyond MaxBody, which req.Body still holds.
	whole bool
	// model is nil unless this is a call to a language model.
	model *llmapi.Request
}

// A heldBody lets the next round tripper skip reading and parsing again.
type heldBody struct {
	*bytes.Reader
	call *call
}

func (heldBody) Close() error { return nil }

// hold takes over the body of req. It leaves req itself unchanged.
func hold(req *http.Request) (*call, error) {
	if req.Body == nil || req.Body == http.NoBody {
		return &call{req: req, whole: true}, nil
	}
	if held, ok := req.Body.(heldBody); ok && held.Len() == len(held.call.body) && held.call.req.URL.Path == req.URL.Path {
		return &call{req: req, body: held.call.body, whole: true, model: held.call.model}, nil
	}
	if req.ContentLength > MaxBody {
		return &call{req: req}, nil
	}
	body, err := io.ReadAll(io.LimitReader(req.Body, MaxBody+1))
	if err == nil && len(body) > MaxBody {
		rest := *req
		rest.Body = readCloser{io.MultiReader(bytes.NewReader(body), req.Body), req.Body}
		return &call{req: &rest}, nil
	}
	_ = req.Body.Close()
	if err != nil {
		return nil, fmt.Errorf("reading the request body: %w", err)
	}
	return newCall(req, body), nil
}

func newCall(req *http.Request, body []byte) *call {
	c := &call{req: req, body: body, whole: true}
	// A path is not proof: chat services have a POST /messages too.
	if api := llmapi.Detect(req.Method, req.URL.Path); api != llmapi.None {
		if model, err := llmapi.ParseRequest(api, req.URL.Path, body); err == nil && model.Model != "" {
			c.model = model
		}
	}
	return c
}

// request returns a copy to send. Unless c is whole, only the first has a body.
func (c *call) request(ctx context.Context) *http.Request {
	req := c.req.Clone(ctx)
	if req.Header == nil {
		req.Header = http.Header{}
	}
	if c.model != nil {
		// The reply has to be read here, so leave compression to the transport.
		req.Header.Del("Accept-Encoding")
	}
	if !c.whole {
		return req
	}
	req.Body, req.GetBody, req.TransferEncoding, req.ContentLength = nil, nil, nil, int64(len(c.body))
	if len(c.body) > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return heldBody{bytes.NewReader(c.body), c}, nil }
		req.Body = heldBody{bytes.NewReader(c.body), c}
	}
	return req
}

// drop closes the body of a call that will not be sent.
func (c *call) drop() {
	if !c.whole {
		_ = c.req.Body.Close()
	}
}

// idempotent reports whether sending twice is as good as sending once.
func (c *call) idempotent() bool {
	switch c.req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	// As in net/http, a key with a nil value counts, and is not sent.
	_, keyed := c.req.Header["Idempotency-Key"]
	_, xKeyed := c.req.Header["X-Idempotency-Key"]
	return keyed || xKeyed
}

// stateless reports whether this is a model call that does nothing but answer.
func (c *call) stateless() bool { return c.model != nil && !c.model.Background }

// isCredential reports whether a header or query parameter says who is calling.
func isCredential(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	switch name {
	case "authorization", "proxy-authorization", "cookie", "key", "token", "openai-organization", "openai-project":
		return true
	}
	for _, suffix := range [...]string{"api-key", "apikey", "access-key", "subscription-key", "access-token", "auth-token", "api-token", "private-token", "secret"} {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return false
}

// account digests the host and credentials of a request. Cookies are left
// out: they change from call to call.
func account(req *http.Request) [sha256.Size]byte {
	text := fmt.Appendf(nil, "%q%q", req.URL.Host, req.URL.User)
	for _, fields := range [...]map[string][]string{req.Header, req.URL.Query()} {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if name != "Cookie" && isCredential(name) {
				text = fmt.Appendf(text, "%q%q", name, fields[name])
			}
		}
	}
	return sha256.Sum256(text)
}

type readCloser struct {
	io.Reader
	io.Closer
}

type deadlineKey struct{}

// deadline is when the caller stops waiting, or limit if that is sooner. A
// call that several callers share outlives the one who made it, and so
// carries that caller's deadline as a value.
func deadline(ctx context.Context, limit time.Time) time.Time {
	at, ok := ctx.Deadline()
	if !ok {
		at, ok = ctx.Value(deadlineKey{}).(time.Time)
	}
	if ok && at.Before(limit) {
		return at
	}
	return limit
}

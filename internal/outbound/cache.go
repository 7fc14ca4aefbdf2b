package outbound

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/llm/sse"
	"github.com/sluice/sluice/internal/outbound/feedback"
)

const (
	// CacheHeader is "hit" on a reply that cost no call of its own, and
	// otherwise "miss" if the cache was asked.
	CacheHeader = "Sluice-Cache"

	maxReply      = 16 << 20
	entryOverhead = 512
)

type digest = [sha256.Size]byte

// A Cache answers identical requests from memory, and lets those in flight share one call.
type Cache struct {
	next     http.RoundTripper
	observer *sluice.Observer
	maxReply int
	replies  *otter.Cache[digest, *stored]

	mu      sync.Mutex // also makes "store, then end the flight" one step
	flights map[digest]*flight
}

type stored struct {
	head *http.Response
	body []byte
	at   time.Time
}

// NewCache returns a cache that keeps replies for ttl, in about maxBytes.
func NewCache(next http.RoundTripper, ttl time.Duration, maxBytes int64, observer *sluice.Observer) *Cache {
	return &Cache{
		next: next, observer: observer, maxReply: int(min(maxBytes/4, maxReply)), flights: map[digest]*flight{},
		replies: otter.Must(&otter.Options[digest, *stored]{
			MaximumWeight:    uint64(maxBytes), //nolint:gosec // Checked to be positive.
			Weigher:          func(_ digest, s *stored) uint32 { return s.weight() },
			ExpiryCalculator: otter.ExpiryWriting[digest, *stored](ttl),
			Executor:         func(f func()) { f() },
		}),
	}
}

func (s *stored) weight() uint32 {
	n := entryOverhead + len(s.body)
	for name, values := range s.head.Header {
		n += 64 + len(name) + len(strings.Join(values, ""))
	}
	return uint32(n) //nolint:gosec // A reply is at most maxReply.
}

type scopeKey struct{}

// WithScope marks the requests of one client of a gateway. Cached replies
// never pass from one scope to another.
func WithScope(ctx context.Context, scope string) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope)
}

// RoundTrip implements [http.RoundTripper].
func (c *Cache) RoundTrip(req *http.Request) (*http.Response, error) {
	call, err := hold(req)
	if err != nil {
		return nil, err
	}
	ctx := req.Context()
	if !call.cacheable() {
		return c.next.RoundTrip(call.request(ctx))
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	key, fresh := call.digest(), directive(req.Header, "no-cache")

	c.mu.Lock()
	if s, ok := c.replies.GetIfPresent(key); ok && !fresh {
		c.mu.Unlock()
		if c.observer != nil && c.observer.Cache != nil {
			c.observer.Cache(sluice.CacheEvent{Hit: true})
		}
		resp := copyOf(s.head, req, io.NopCloser(bytes.NewReader(s.body)), true)
		resp.Header.Set("Age", strconv.Itoa(int(time.Since(s.at).Seconds())))
		return resp, nil
	}
	var r *follower
	if f := c.flights[key]; f != nil && !fresh {
		r = f.follow(ctx)
	}
	shared := r != nil
	if !shared {
		f := newFlight(ctx, c.maxReply)
		r, c.flights[key] = f.follow(ctx), f
		go c.fly(key, f, call) // ends with the reply, or when its last reader leaves
	}
	c.mu.Unlock()

	head, err := r.head()
	// Only a success is shared: after anything else each caller tries for itself.
	if shared && ctx.Err() == nil && (err != nil || !r.flight.shareable) {
		_ = r.Close()
		if c.observer != nil && c.observer.Cache != nil {
			c.observer.Cache(sluice.CacheEvent{})
		}
		return c.next.RoundTrip(call.request(ctx))
	}
	if c.observer != nil && c.observer.Cache != nil {
		c.observer.Cache(sluice.CacheEvent{Hit: shared && err == nil})
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return copyOf(head, req, r, shared), nil
}

// fly makes the call of a flight, and stores the reply if it is a complete success.
func (c *Cache) fly(key digest, f *flight, call *call) {
	defer f.cancel()
	resp, err := c.next.RoundTrip(call.request(f.ctx))
	var keep *stored
	if err == nil {
		head := *resp
		head.Body, head.Request, head.TLS, head.Trailer = nil, nil, nil, nil
		f.begin(&head, resp.StatusCode == http.StatusOK && shareable(resp.Header))
		var body []byte
		body, err = f.pump(resp.Body)
		_ = resp.Body.Close()
		if body != nil && f.shareable && call.succeeded(&head, body, err) {
			keep = &stored{&head, bytes.Clone(body), time.Now()}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if keep != nil {
		c.replies.Set(key, keep)
	}
	if c.flights[key] == f {
		delete(c.flights, key)
	}
	f.end(err)
}

func copyOf(head *http.Response, req *http.Request, body io.ReadCloser, hit bool) *http.Response {
	resp := *head
	resp.Header, resp.Request, resp.Body = http.Header{}, req, body
	for name, values := range head.Header {
		// A cookie is for the caller who earned it, and a count of what is left is stale.
		if !hit || name != "Set-Cookie" && !strings.Contains(strings.ReplaceAll(strings.ToLower(name), "-", ""), "ratelimit") {
			resp.Header[name] = slices.Clone(values)
		}
	}
	if resp.Header.Set(CacheHeader, "miss"); hit {
		resp.Header.Set(CacheHeader, "hit")
	}
	return &resp
}

func (c *call) cacheable() bool {
	method := c.req.Method
	return c.whole && (method == "" || method == http.MethodGet || method == http.MethodHead || c.stateless()) &&
		!directive(c.req.Header, "no-store") && c.req.Header.Get("Upgrade") == ""
}

// digest covers every header but the incidental ones, so that a credential
// in a header that nobody thought of still keeps callers apart.
func (c *call) digest() digest {
	hash := sha256.New()
	scope, _ := c.req.Context().Value(scopeKey{}).(string)
	_, _ = fmt.Fprintf(hash, "%q%q%q%q", scope, c.req.Method, c.req.Host, c.req.URL)
	for _, name := range slices.Sorted(maps.Keys(c.req.Header)) {
		if !incidental(name) {
			_, _ = fmt.Fprintf(hash, "%q%q", name, c.req.Header[name])
		}
	}
	hash.Write([]byte{0})
	hash.Write(c.body)
	return digest(hash.Sum(nil))
}

// incidental reports whether a request header has no bearing on the answer.
func incidental(name string) bool {
	switch name = http.CanonicalHeaderKey(name); name {
	case "User-Agent", "Date", "Cache-Control", "Content-Length", "Traceparent", "Tracestate", "Baggage", "Sentry-Trace", "B3",
		"X-Request-Id", "X-Client-Request-Id", "X-Correlation-Id", "X-Amzn-Trace-Id", "X-Cloud-Trace-Context", "X-Forwarded-For":
		return true
	}
	return strings.HasPrefix(name, "X-Stainless-") || strings.HasPrefix(name, "X-B3-")
}

func shareable(h http.Header) bool {
	for name := range strings.SplitSeq(strings.Join(h.Values("Vary"), ","), ",") {
		if name = strings.TrimSpace(name); name == "*" || incidental(name) {
			return false
		}
	}
	return !directive(h, "no-store")
}

func directive(h http.Header, name string) bool {
	return strings.Contains(strings.ToLower(strings.Join(h.Values("Cache-Control"), ",")), name)
}

// succeeded reports whether body, which ended in err, is a whole and good reply.
func (c *call) succeeded(head *http.Response, body []byte, err error) bool {
	switch stream := llmapi.IsStream(head.Header); {
	case c.model == nil:
		return errors.Is(err, io.EOF) && !stream // a feed of events is never complete
	case !stream:
		return json.Valid(body) && gjson.GetBytes(body, "error").Type == gjson.Null
	}
	complete := false
	for events := sse.NewReader(bytes.NewReader(body)); ; {
		event, err := events.Next()
		if err != nil {
			return complete
		}
		if _, failed := feedback.StreamError(event); failed {
			return false
		}
		kind := gjson.GetBytes(event.Data, "type").Str
		complete = complete || string(event.Data) == "[DONE]" || kind == "message_stop" || kind == "response.completed" ||
			c.model.API == llmapi.Gemini && gjson.GetBytes(event.Data, "candidates.0.finishReason").Exists()
	}
}

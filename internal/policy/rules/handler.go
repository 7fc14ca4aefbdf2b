package rules

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/identity"
)

// WellKnownPath is where callers read their own limits.
const WellKnownPath = "/.well-known/rate-limits"

type (
	clientKey   struct{}
	screenedKey struct{ enforcer *Enforcer }
)

// ClientFrom returns the client that Handler recognised, in a policy with
// upstreams. It is the zero Client for anyone else.
func ClientFrom(ctx context.Context) identity.Client {
	client, _ := ctx.Value(clientKey{}).(identity.Client)
	return client
}

// Handler applies the current policy in front of next.
func (e *Enforcer) Handler(next http.Handler) http.Handler {
	return e.handle(func(c *Call, w http.ResponseWriter, r *http.Request) int {
		var problem *Problem
		if outer, ok := r.Context().Value(screenedKey{e}).(*Layer); ok {
			c.Instance, c.screened = outer.summary(), true
		} else if r, problem = c.screenHTTP(r, &e.queued); problem != nil {
			return c.refuse(w, problem)
		}
		if problem := c.identify(r.Context()); problem != nil {
			return c.refuse(w, problem)
		}
		if r.URL.Path == WellKnownPath && !c.Skipped {
			return c.serveWellKnown(w, r)
		}
		c.Set.Identity.Forward(r.Header, c.Request.Peer, c.Client)
		if c.Client.Known() && len(c.Set.Policy.Upstreams) > 0 {
			r = r.WithContext(context.WithValue(r.Context(), clientKey{}, c.Client))
			c.Request.HTTP = r
		}
		if c.Metered() {
			return c.serveMetered(w, r, next, &e.buffers, &e.queued)
		}
		if problem = c.Bind(); problem == nil {
			r, problem = c.admit(r, &e.queued)
		}
		if problem != nil {
			return c.refuse(w, problem)
		}
		return c.pass(w, r, next)
	})
}

// InstanceHandler applies only the instance rules. A Handler further in does
// not apply them again.
func (e *Enforcer) InstanceHandler(next http.Handler) http.Handler {
	return e.handle(func(c *Call, w http.ResponseWriter, r *http.Request) int {
		r, problem := c.screenHTTP(r, &e.queued)
		if problem != nil {
			return c.refuse(w, problem)
		}
		outer := new(c.Instance.summary())
		return c.pass(w, r.WithContext(context.WithValue(r.Context(), screenedKey{e}, outer)), next)
	})
}

// handle gives serve an opened Call, and finishes it with the status that
// serve returns. After a panic the status is unknown.
func (e *Enforcer) handle(serve func(*Call, http.ResponseWriter, *http.Request) int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, status := e.calls.Get().(*Call), 0
		defer func() {
			c.Finish(r.Context(), status)
			c.reset(nil, &Request{}, Spend)
			e.calls.Put(c)
		}()
		set := e.Current()
		if problem := c.open(set, new(set.Describe(r)), Spend); problem != nil {
			c.Refuse(w, problem)
			return
		}
		status = serve(c, w, r)
	})
}

// Describe returns the Request for one that arrived over HTTP.
func (s *Set) Describe(r *http.Request) Request {
	peer := clientip.Peer(r)
	return Request{
		Method: r.Method, Host: r.Host, Path: sentPath(r), Query: r.URL.RawQuery, Header: r.Header,
		Addr: s.Resolver.Resolve(peer, r.Header), Peer: peer, HTTP: r,
	}
}

// sentPath is the path as the next handler will see it. Of "GET x:y/z" that is
// the opaque part, which a proxy forwards as the path.
func sentPath(r *http.Request) string {
	if r.URL.Opaque != "" {
		return r.URL.Opaque
	}
	// EscapedPath forgets a %2F when the path also has a byte that needed an escape.
	if raw := r.URL.RawPath; raw != "" {
		if plain, err := url.PathUnescape(raw); err == nil && plain == r.URL.Path {
			return raw
		}
	}
	return r.URL.EscapedPath()
}

func (c *Call) screenHTTP(r *http.Request, queued *httpreply.Room) (*http.Request, *Problem) {
	if problem := c.screen(r.Context()); problem != nil {
		return r, problem
	}
	return c.hold(r, &c.Instance, queued)
}

// admit decides the shared rules and waits for the request's turn.
func (c *Call) admit(r *http.Request, queued *httpreply.Room) (*http.Request, *Problem) {
	if problem := c.Decide(r.Context()); problem != nil {
		return r, problem
	}
	return c.hold(r, &c.Layer, queued)
}

func (c *Call) hold(r *http.Request, l *Layer, queued *httpreply.Room) (*http.Request, *Problem) {
	if l.Decision.Delay == 0 {
		return r, nil
	}
	r, err := httpreply.Hold(r, l.Reservation, queued)
	if err != nil {
		return r, cancelled()
	}
	c.Request.HTTP = r
	return r, nil
}

func (c *Call) refuse(w http.ResponseWriter, p *Problem) int {
	c.Refuse(w, p)
	return p.Status
}

// pass serves an admitted request, and returns the status to count it by.
func (c *Call) pass(w http.ResponseWriter, r *http.Request, next http.Handler) int {
	if len(c.Hits)+len(c.Instance.Hits) == 0 {
		next.ServeHTTP(w, r)
		return 0
	}
	reply := c.Set.Style.NewWriter(w, c.shownInstance(), &c.Decision)
	next.ServeHTTP(reply, r)
	answered, status := reply.Status() != 0, reply.Finish()
	// Hanging up must not turn a guess that counts into a failure that does not.
	if r.Context().Err() != nil && (!answered || status >= 499) {
		return 0
	}
	return status
}

func (c *Call) serveWellKnown(w http.ResponseWriter, r *http.Request) int {
	h := w.Header()
	switch {
	case c.Preflight:
		if c.Set.SetCORS(h, r.Header) {
			h.Set("Access-Control-Allow-Methods", "GET, HEAD")
			h["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"]
		}
		w.WriteHeader(http.StatusNoContent)
		return http.StatusNoContent
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		h.Set("Allow", "GET, HEAD")
		return c.refuse(w, problemf(http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "Use GET."))
	}
	c.report()
	c.SetHeaders(h)
	c.Set.SetCORS(h, r.Header)
	h.Set("Content-Type", "application/json")
	h.Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(struct { // it fails only if the client has left
		Plan   string  `json:"plan"`
		Limits []Usage `json:"limits"`
	}{c.Client.Plan, c.OwnUsage(r.Context())})
	return http.StatusOK
}

package rules

import (
	"fmt"
	"net/http"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/llm/meter"
)

// Problem is why a request goes no further, as the reply that says so.
type Problem struct {
	httpreply.Refusal
	// Limited says that a limit or its store turned the request away, and not
	// a fault in the request.
	Limited bool
}

func problemf(status int, code, format string, args ...any) *Problem {
	return &Problem{Refusal: httpreply.Refusal{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}}
}

func badRequest(format string, args ...any) *Problem {
	return problemf(http.StatusBadRequest, "INVALID_REQUEST", format, args...)
}

func cancelled() *Problem {
	return problemf(http.StatusServiceUnavailable, "REQUEST_CANCELLED", "The request ended while it waited for its turn.")
}

func storeDown() *Problem {
	return problemf(http.StatusServiceUnavailable, httpreply.CodeUnavailable, "The store is unavailable. Try again shortly.")
}

// shownInstance is the decision of the instance rules, if this call is to show it.
func (c *Call) shownInstance() *engine.Decision {
	if c.screened {
		return nil
	}
	return &c.Instance.Decision
}

// Binding is the limit that binds the request most, or nil if the caller sees none.
func (c *Call) Binding() *engine.Item { return httpreply.Binding(c.shownInstance(), &c.Decision) }

// SetHeaders sets the limit headers of the decisions made so far.
func (c *Call) SetHeaders(h http.Header) { c.Set.Style.SetHeaders(h, c.shownInstance(), &c.Decision) }

// SetRefusalHeaders sets every header of a refusal but those of its body.
func (c *Call) SetRefusalHeaders(h http.Header, p *Problem) {
	c.SetHeaders(h)
	c.Set.SetCORS(h, c.Request.Header)
	if p.Status == http.StatusUnauthorized {
		h.Set("WWW-Authenticate", "Bearer")
	}
}

// Refuse writes a problem as the reply.
func (c *Call) Refuse(w http.ResponseWriter, p *Problem) {
	c.SetRefusalHeaders(w.Header(), p)
	meter.Refuse(w, c.dialect(), p.Refusal, c.Set.Style, &c.Instance.Decision, &c.Decision)
}

// SetCORS lets the page that sent a request read a reply that Sluice writes
// itself, if the policy lists its origin. Other replies are the upstream's affair.
func (s *Set) SetCORS(reply, request http.Header) bool {
	cors := s.Policy.CORS
	if cors == nil || !httpreply.AllowOrigin(reply, request.Get("Origin"), cors.Origins) {
		return false
	}
	if !cors.Credentials {
		reply.Del("Access-Control-Allow-Credentials")
	}
	return true
}

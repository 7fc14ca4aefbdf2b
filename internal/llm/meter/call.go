// Package meter charges a call to an LLM API for its tokens. The policy's
// handler and package llm take the same steps: Open reads the request, Price
// adds tokens to the charges, and once those are decided, Refuse answers or
// Serve passes the call on and settles it.
package meter

import (
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/observe"
)

// A Call is one request on its way through metering. It must be closed.
type Call struct {
	// API is None where the body is not read as an LLM request.
	API   llmapi.API
	Model string

	http    *http.Request
	body    *body           // nil if the request's own is untouched
	request *llmapi.Request // nil unless it was read, and again once it is passed on
	shadow  bool            // only shadow options read it, so the caller must not notice
	lines   []line
	prompt  int64 // the estimate of the input, once the call is passed on
}

// Open reads the request as the options tell it to. The Call is never nil, and
// an error is the answer to give.
func (b *Buffers) Open(r *http.Request, options ...*Options) (*Call, *httpreply.Refusal) {
	c := &Call{API: APIOf(r, options...), http: r}
	if c.API == llmapi.None {
		return c, nil
	}
	// Shadow options have a say only where there are no others.
	var limit int64
	c.shadow = true
	for _, o := range options {
		if APIOf(r, o) != llmapi.None && (limit == 0 || c.shadow && !o.Shadow || c.shadow == o.Shadow && o.MaxBody < limit) {
			limit, c.shadow = o.MaxBody, o.Shadow
		}
	}
	problem := c.read(b, limit)
	if problem != nil && c.shadow {
		c.API, problem = llmapi.None, nil
	}
	return c, problem
}

func (c *Call) read(buffers *Buffers, limit int64) *httpreply.Refusal {
	c.body = &body{buffers: buffers}
	if problem := c.body.fill(c.http, limit); problem != nil {
		if c.body.unread == nil {
			c.Close()
			c.body = nil
		}
		return problem
	}
	request, err := llmapi.ParseRequest(c.API, c.http.URL.Path, c.body.data)
	if err != nil {
		return invalid(err)
	}
	c.request, c.Model = request, request.Model
	return nil
}

// Body returns the decompressed bytes that Open has taken from the request, if
// it has. Holding on to them would defeat the bound on memory.
func (c *Call) Body() (data []byte, taken bool) {
	if c.body == nil {
		return nil, false
	}
	return c.body.data, true
}

// Close frees the body.
func (c *Call) Close() {
	if c.body != nil {
		_ = c.body.Close()
	}
}

// Forward returns r with its body back in place, for a call that is not metered.
func (c *Call) Forward(r *http.Request) *http.Request {
	c.request = nil
	r = r.WithContext(r.Context())
	if r.Header = r.Header.Clone(); r.Header == nil {
		r.Header = http.Header{}
	}
	if c.body == nil {
		return r
	}
	// The next handler gets the very bytes that were counted.
	if c.body.unread == nil || !c.body.undecoded {
		r.Header.Del("Content-Encoding")
	}
	if c.body.unread != nil {
		r.Header.Del("Content-Length")
		r.Body, r.ContentLength, r.GetBody = io.NopCloser(io.MultiReader(c.body, c.body.unread)), -1, nil
		return r
	}
	r.Body, r.ContentLength, r.GetBody, r.TransferEncoding = c.body, int64(len(c.body.data)), nil, nil
	r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	if r.ContentLength == 0 {
		r.Body = http.NoBody
	}
	return r
}

// An Admission is what Serve needs to know of the verdict on a call.
type Admission struct {
	Style     httpreply.Style
	Decisions []*engine.Decision
	Sink      observe.Sink
	// Settle ends the reservation. The status is 0 if it is unknown.
	Settle func(status int, actual []engine.Charge)
}

// Serve passes an admitted call to next. It calls a.Settle exactly once,
// however next ends.
func (c *Call) Serve(w http.ResponseWriter, r *http.Request, next http.Handler, a Admission) {
	out := &reply{ResponseWriter: w}
	readsReply := c.prepare(out)
	r = c.Forward(r)
	if readsReply {
		acceptOnlyReadable(r.Header)
	}
	if out.hideUsage {
		r.Header.Set("Accept-Encoding", "identity") // events have to be told apart
	}

	var aborted, leftEarly bool
	settle := sync.OnceFunc(func() {
		out.end()
		left := out.broken || r.Context().Err() != nil
		if aborted && !left && out.tally != nil {
			out.tally.Fail()
		}
		status := out.status
		switch {
		case leftEarly && status >= 499:
			status = 0 // a proxy's answer to the client's leaving, not the upstream's
		case status == 0 && !left && !aborted:
			status = http.StatusOK
		}
		a.Settle(status, c.actual(out, left && (status == 0 || out.succeeded()), a.Sink))
	})
	out.onHeader = func() {
		leftEarly = r.Context().Err() != nil
		if !c.shadow {
			setHeaders(w.Header(), c.API, a.Style, a.Decisions...)
		}
	}
	// A client that has the whole reply must find it charged on its next call.
	out.onLast = settle
	if c.readsHeader() {
		out.onLast = func() {}
	}
	returned := false
	defer func() {
		aborted = !returned // a proxy panics when its upstream breaks off
		settle()
	}()
	next.ServeHTTP(out, r)
	returned = true
}

// prepare counts the prompt while it is at hand, and asks for usage if the
// reply is to be read, which it reports.
func (c *Call) prepare(out *reply) (readsReply bool) {
	ask, enforced := true, false
	for _, l := range c.lines {
		if !l.custom {
			readsReply, ask, enforced = true, ask && l.options.StreamUsage, enforced || !l.options.Shadow
		}
	}
	if !readsReply {
		return false
	}
	out.api, c.prompt = c.API, c.request.Input()
	if ask && enforced { // an upstream may reject the option, and a shadow must break nothing
		c.body.data, out.hideUsage = c.request.AskForUsage()
	}
	return true
}

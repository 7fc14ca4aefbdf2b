// Package gateway forwards requests to an upstream: a streaming reverse proxy
// whose own errors are JSON.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/gateway/inbound"
	"github.com/sluice/sluice/internal/httpreply"
)

// Options say how to reach an upstream and what to tell it.
type Options struct {
	// Transport sends the requests; see NewTransport. It is required.
	Transport http.RoundTripper
	// Resolver finds the client's address for the X-Forwarded-* headers. With
	// none they are left out, as is right for someone else's API.
	Resolver *clientip.Resolver
	// PreserveHost sends the client's Host in place of the target's.
	PreserveHost bool
	// OnError sets headers, such as those of CORS, on a 502 or 504. It may be nil.
	OnError func(reply, request http.Header) bool
	// Explain may answer for an error of Transport, and reports whether it did.
	// It may be nil.
	Explain func(http.ResponseWriter, *http.Request, error) bool
	Log     *slog.Logger
}

// A Proxy forwards requests to one target.
type Proxy struct {
	Options
	target  *url.URL
	reverse httputil.ReverseProxy

	direct   *direct // nil if the fast path cannot reach target
	basePath string  // of target, escaped, with no slash at its end
}

// brokenOff is logged for a reply that ends too soon.
const brokenOff = "the upstream broke off its reply"

// flushAfter is how long a part of a reply of stated length may wait for the rest.
// Most such replies are whole sooner, and so go out in one write.
const flushAfter = 10 * time.Millisecond

// New returns a handler that forwards every request to target, with the
// request's path appended to target's.
func New(target *url.URL, options Options) *Proxy {
	p := &Proxy{Options: options, target: target}
	p.Log = cmp.Or(p.Log, slog.Default())
	p.reverse = httputil.ReverseProxy{
		Rewrite:       p.rewrite,
		Transport:     p.Transport,
		FlushInterval: flushAfter,
		BufferPool:    new(bufferPool),
		ErrorHandler:  p.fail,
		ErrorLog:      ErrorLog(p.Log, slog.LevelWarn, brokenOff),
	}
	p.setUpFastPath()
	return p
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength < 0 {
		inbound.AllowRest(w)
	}
	p.serve(w, r, &p.reverse)
}

// Forward is ServeHTTP with a transport for this request alone. That may buffer
// the body, which therefore may not rest as a stream may.
func (p *Proxy) Forward(w http.ResponseWriter, r *http.Request, transport http.RoundTripper) {
	reverse := p.reverse
	reverse.Transport = transport
	p.serve(w, r, &reverse)
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, reverse *httputil.ReverseProxy) {
	if r.Method == http.MethodConnect || r.URL.Opaque != "" {
		httpreply.MarkRefused(w)
		httpreply.WriteError(w, http.StatusBadRequest, "BAD_REQUEST", "The request must be for a path.")
		return
	}
	if offer := r.Header["Upgrade"]; len(offer) > 0 && !isPrintableASCII(offer[0]) {
		httpreply.MarkRefused(w)
		httpreply.WriteError(w, http.StatusBadRequest, "BAD_REQUEST", "The Upgrade header does not name a protocol.")
		return
	}
	reply := replyWriter{ResponseWriter: w, isLast: w.Header().Get("Connection") == "close"}
	if r.ContentLength != 0 {
		reply.upload = startUpload(w, r)
		defer reply.upload.finish(w, r)
		r = r.WithContext(r.Context())
		r.Body = reply.upload
	}
	reverse.ServeHTTP(reply, r)
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops what Go cannot parse
	if r.In.URL.RawPath != "" {
		r.Out.URL.RawPath = EscapedPath(r.In.URL)
	}
	r.SetURL(p.target)
	if p.PreserveHost {
		r.Out.Host = r.In.Host
	}
	refuseTunnel(r.Out.Header)
	from := origin{peer: clientip.Peer(r.In), host: r.In.Host, tls: r.In.TLS != nil, header: r.In.Header}
	from.peerText = from.peer.String()
	setForwarded(r.Out.Header, from, p.Resolver)
}

// fail answers for an upstream that did not.
func (p *Proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	if p.OnError != nil {
		p.OnError(w.Header(), r.Header)
	}
	if p.Explain != nil && interruption(r.Context(), err) == nil && p.Explain(w, r, err) {
		return
	}
	p.failure(r.Context(), err).Write(w)
}

// failure chooses the reply for an error in forwarding. The cause goes to the
// log alone, and the request's path and query, which can hold secrets, go nowhere.
func (p *Proxy) failure(ctx context.Context, err error) httpreply.Refusal {
	if cause := interruption(ctx, err); cause != nil {
		return httpreply.Interrupted(cause)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	p.Log.Error("the upstream did not answer", "upstream", p.target.Host, "error", unquoted(err.Error()))
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		return httpreply.Refusal{Status: http.StatusGatewayTimeout, Code: "UPSTREAM_TIMEOUT", Message: "The upstream did not answer in time."}
	}
	return httpreply.Refusal{
		Status:  http.StatusBadGateway,
		Code:    "UPSTREAM_UNAVAILABLE",
		Message: "The upstream could not be reached, or its reply was not valid.",
	}
}

// interruption returns why the request ended on the client's side, or nil if the upstream caused err.
func interruption(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, httpreply.ErrBodyIncomplete) {
		return err
	}
	return nil
}

const bufferSize = 32 << 10

// A bufferPool saves ReverseProxy from allocating a buffer for each reply.
type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }

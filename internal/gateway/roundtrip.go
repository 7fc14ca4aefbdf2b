package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/gateway/fastpath"
	"github.com/sluice/sluice/internal/gateway/http1"
	"github.com/sluice/sluice/internal/gateway/socket"
)

// canSendDirectly reports whether r can be written whole, as it stands, before any reply is read.
func canSendDirectly(r *http.Request) bool {
	if !socket.CanAsk || r.URL.Scheme != "http" || r.Close || r.Trailer != nil || r.Method == http.MethodConnect {
		return false
	}
	if r.Header["Upgrade"] != nil || r.Header["Expect"] != nil || tracesConnection(r) || !hasValidHead(r) {
		return false
	}
	if r.Body == nil || r.Body == http.NoBody {
		return r.ContentLength == 0
	}
	return r.ContentLength > 0 && r.ContentLength <= fastpath.MaxBody
}

func tracesConnection(r *http.Request) bool {
	trace := httptrace.ContextClientTrace(r.Context())
	return trace != nil && (trace.GetConn != nil || trace.GotConn != nil || trace.WroteHeaders != nil || trace.WroteRequest != nil)
}

// hasValidHead reports whether nothing in r's line and headers is invalid or needs escaping.
func hasValidHead(r *http.Request) bool {
	if !httpguts.ValidHeaderFieldName(r.Method) || !isVisibleASCII(r.URL.RequestURI()) || !isPlainHost(cmp.Or(r.Host, r.URL.Host)) {
		return false
	}
	for name, values := range r.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return false
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	return true
}

// isPlainHost reports whether host can be a Host header without being encoded.
func isPlainHost(host string) bool { return host != "" && httpguts.ValidHostHeader(host) }

func isVisibleASCII(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] > '~' {
			return false
		}
	}
	return s != ""
}

// roundTrip is send for a request of net/http, which canSendDirectly has passed.
func (d *direct) roundTrip(r *http.Request) (*http.Response, error) {
	message := d.messages.Get().(*bytes.Buffer)
	defer d.messages.Put(message)
	message.Reset()
	if err := writeRequest(message, r); err != nil {
		return nil, err
	}
	c, err := d.send(r.Context(), outgoing{r.URL, r.Method, message.Bytes()}, &caller{request: r})
	if err != nil {
		return nil, err
	}
	response := newResponse(r, &c.reply.Reply)
	if c.reply.Ended() {
		d.pool.release(c)
	} else {
		response.Body = &directBody{ctx: r.Context(), response: response, pool: &d.pool, conn: c}
	}
	return response, nil
}

func writeRequest(message *bytes.Buffer, r *http.Request) error {
	head := appendRequestLine(message.AvailableBuffer(), r.Method, cmp.Or(r.Host, r.URL.Host), r.URL.RequestURI())
	for name, values := range r.Header {
		switch {
		case name == "Host", name == "Content-Length", name == "Transfer-Encoding", name == "Trailer":
			continue // these follow from r's fields
		case name == "User-Agent" && len(values) == 1 && values[0] == "":
			continue // net/http's way to say none
		}
		for _, value := range values {
			head = http1.AppendField(head, name, value)
		}
	}
	message.Write(appendHeadEnd(head, r.Method, r.ContentLength))
	if r.ContentLength == 0 {
		return nil
	}

	// One byte more, to reach the end: a server watches its client only from then on.
	n, err := message.ReadFrom(io.LimitReader(r.Body, r.ContentLength+1))
	_ = r.Body.Close()
	if err == nil && n != r.ContentLength {
		return fmt.Errorf("the request's body is not the %d bytes that it states", r.ContentLength)
	}
	return err
}

// A caller is the requester behind a request of net/http.
type caller struct {
	request *http.Request
	unguard func() bool
}

func (c *caller) Guard(conn *net.TCPConn) {
	c.unguard = context.AfterFunc(c.request.Context(), func() { _ = conn.Close() })
}

func (c *caller) Unguard() bool { return c.unguard() }

// Flush has nothing to do: whoever reads the body decides when to send it on.
func (*caller) Flush() error { return nil }

// Inform gives a 1xx reply to the request's trace, where ReverseProxy takes it.
func (c *caller) Inform(status int, fields []http1.Field) error {
	trace := httptrace.ContextClientTrace(c.request.Context())
	if trace == nil || trace.Got1xxResponse == nil {
		return nil
	}
	return trace.Got1xxResponse(status, textproto.MIMEHeader(addFields(http.Header{}, fields)))
}

// newResponse returns reply as a response with no body.
func newResponse(r *http.Request, reply *http1.Reply) *http.Response {
	response := &http.Response{
		Status:        strconv.Itoa(reply.Status) + " " + http.StatusText(reply.Status),
		StatusCode:    reply.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        addFields(make(http.Header, len(reply.Fields)+1), reply.Fields),
		Body:          http.NoBody,
		ContentLength: reply.Length,
		Request:       r,
	}
	if reply.Length != http1.UnknownLength {
		response.Header["Content-Length"] = []string{strconv.FormatInt(reply.Length, 10)}
	}
	if !http1.HasBody(http.MethodGet, reply.Status) {
		response.ContentLength = 0
	}
	if len(reply.Announced) > 0 {
		response.Trailer = http.Header{}
		for _, name := range reply.Announced {
			response.Trailer[name] = nil
		}
	}
	return response
}

// addFields adds fields to h, and returns h.
func addFields(h http.Header, fields []http1.Field) http.Header {
	values := make([]string, len(fields)) // one allocation for all
	for i, field := range fields {
		values[i] = field.Value
		if earlier := h[field.Name]; earlier != nil {
			h[field.Name] = append(earlier, field.Value)
		} else {
			h[field.Name] = values[i : i+1 : i+1]
		}
	}
	return h
}

// A directBody owns its connection until it ends or is closed.
type directBody struct {
	ctx      context.Context
	response *http.Response
	pool     *pool
	conn     *upstreamConn
	err      error // once set, conn is never read again: it may be another request's
	released sync.Once
}

func (b *directBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.conn.reply.Read(p)
	if b.err == nil {
		return n, nil
	}
	if !errors.Is(b.err, io.EOF) && b.ctx.Err() != nil {
		b.err = b.ctx.Err()
	}
	if trailer := b.conn.reply.Trailer; len(trailer) > 0 {
		if b.response.Trailer == nil {
			b.response.Trailer = http.Header{}
		}
		addFields(b.response.Trailer, trailer)
	}
	b.released.Do(func() { b.pool.release(b.conn) })
	return n, b.err
}

// Close may be called during a Read, and ends it.
func (b *directBody) Close() error {
	b.released.Do(b.conn.abandon)
	return nil
}

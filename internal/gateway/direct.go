package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// maxDirectBody is small enough to fit a socket's buffer, so that an upstream
// which answers without reading cannot block the write.
const maxDirectBody = 16 << 10

var errStale = errors.New("the upstream closed the connection")

// direct sends the commonest requests, small and over plain HTTP/1.1, on the
// caller's goroutine. http.Transport passes each one through two more, which
// is most of its cost. Replies are still parsed by net/http, and still stream.
type direct struct {
	pool    pool
	timeout time.Duration
	buffers sync.Pool
}

// takes reports whether r can be written whole before any reply is read.
func (*direct) takes(r *http.Request) bool {
	if !canProbe || r.URL.Scheme != "http" || r.Close || r.Trailer != nil || r.Method == http.MethodConnect ||
		r.Header["Upgrade"] != nil || r.Header["Expect"] != nil {
		return false
	}
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil &&
		(trace.GetConn != nil || trace.GotConn != nil || trace.WroteHeaders != nil || trace.WroteRequest != nil) {
		return false
	}
	if r.Body == nil || r.Body == http.NoBody {
		return r.ContentLength == 0
	}
	return r.ContentLength > 0 && r.ContentLength <= maxDirectBody
}

// writeHead writes r's line and headers, or reports false if anything in them
// needs escaping or is invalid.
func writeHead(b *bytes.Buffer, r *http.Request) bool {
	method, target, host := cmp.Or(r.Method, http.MethodGet), r.URL.RequestURI(), cmp.Or(r.Host, r.URL.Host)
	if !httpguts.ValidHeaderFieldName(method) || !isVisibleASCII(target) || !isVisibleASCII(host) || !httpguts.ValidHostHeader(host) {
		return false
	}
	line := append(b.AvailableBuffer(), method...)
	line = append(append(append(line, ' '), target...), " HTTP/1.1\r\nHost: "...)
	line = append(append(line, host...), "\r\n"...)
	for name, values := range r.Header {
		switch {
		case name == "Host", name == "Content-Length", name == "Transfer-Encoding", name == "Trailer":
			continue // these follow from r's fields
		case name == "User-Agent" && len(values) == 1 && values[0] == "":
			continue // net/http's way to say none
		case !httpguts.ValidHeaderFieldName(name):
			return false
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
			line = append(append(append(append(line, name...), ": "...), value...), "\r\n"...)
		}
	}
	if r.ContentLength > 0 || method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch {
		line = append(strconv.AppendInt(append(line, "Content-Length: "...), r.ContentLength, 10), "\r\n"...)
	}
	b.Write(append(line, "\r\n"...))
	return true
}

func isVisibleASCII(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] > '~' {
			return false
		}
	}
	return s != ""
}

// roundTrip sends r, or has general do so if r's head is out of the ordinary.
func (d *direct) roundTrip(r *http.Request, general http.RoundTripper) (*http.Response, error) {
	message, ok := d.buffers.Get().(*bytes.Buffer)
	if !ok {
		message = new(bytes.Buffer)
	}
	defer d.buffers.Put(message)
	message.Reset()
	if !writeHead(message, r) {
		return general.RoundTrip(r)
	}
	if r.ContentLength > 0 {
		// One byte more, to reach the end: a server watches its client only from then on.
		n, err := message.ReadFrom(io.LimitReader(r.Body, r.ContentLength+1))
		_ = r.Body.Close()
		if err != nil {
			return nil, err
		}
		if n != r.ContentLength {
			return nil, fmt.Errorf("the request's body is not the %d bytes that it states", r.ContentLength)
		}
	}

	for fresh := false; ; {
		c, err := d.pool.get(r.Context(), r.URL, fresh)
		if err != nil {
			return nil, err
		}
		reply, err := d.exchange(c, r, message.Bytes())
		switch {
		case err == nil:
			return reply, nil
		case r.Context().Err() != nil:
			return nil, context.Cause(r.Context())
		case !c.reused || errors.Is(err, os.ErrDeadlineExceeded):
			return nil, err
		case errors.Is(err, errStale): // nothing was sent
		case c.allowance == maxReplyHeader && isSafe(r.Method):
			fresh = true // with no byte of a reply, the upstream probably hung up as the request left
		default:
			return nil, err
		}
	}
}

func isSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// exchange hands c over to the reply's body, or closes it.
func (d *direct) exchange(c *upstreamConn, r *http.Request, message []byte) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		d.pool.put(c)
		return nil, err
	}
	body := &directBody{ctx: r.Context(), pool: &d.pool, conn: c, unwatch: context.AfterFunc(r.Context(), c.close)}
	_ = c.SetDeadline(time.Now().Add(d.timeout)) // fails only on a closed connection, as the rest will
	reply, err := readReply(c, r, message)
	if err != nil {
		body.release(false)
		return nil, err
	}
	_ = c.SetDeadline(time.Time{})
	body.source, body.reusable = reply.Body, !reply.Close
	if reply.Body == http.NoBody {
		body.release(body.reusable)
	} else {
		reply.Body = body
	}
	return reply, nil
}

func readReply(c *upstreamConn, r *http.Request, message []byte) (*http.Response, error) {
	c.allowance = maxReplyHeader
	if err := c.send(message); err != nil {
		return nil, err
	}
	for {
		reply, err := http.ReadResponse(c.reader, r)
		switch {
		case err != nil:
			return nil, err
		case reply.StatusCode >= 200:
			c.allowance = unlimited
			return reply, nil
		case reply.StatusCode < 100 || reply.StatusCode == http.StatusSwitchingProtocols:
			return nil, fmt.Errorf("the upstream answered with status %d", reply.StatusCode)
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(reply.StatusCode, textproto.MIMEHeader(reply.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// A directBody owns its connection until it ends or is closed.
type directBody struct {
	ctx      context.Context
	source   io.Reader
	err      error // once set, source is never read again: its connection may be another request's
	pool     *pool
	conn     *upstreamConn
	reusable bool
	unwatch  func() bool
	released sync.Once
}

func (b *directBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	if n, b.err = b.source.Read(p); b.err != nil {
		b.release(b.err == io.EOF && b.reusable) //nolint:errorlint // a Reader returns io.EOF bare
		if b.ctx.Err() != nil && !errors.Is(b.err, io.EOF) {
			b.err = b.ctx.Err()
		}
	}
	return n, b.err
}

// Close may be called during a Read, and ends it.
func (b *directBody) Close() error {
	b.release(false)
	return nil
}

func (b *directBody) release(reusable bool) {
	b.released.Do(func() {
		if b.unwatch() && reusable && b.conn.reader.Buffered() == 0 {
			b.pool.put(b.conn)
		} else {
			b.conn.close()
		}
	})
}

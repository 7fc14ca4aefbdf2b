package fastpath

import (
	"context"
	"net/http"
	"net/netip"
	"runtime"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/gateway/http1"
)

const (
	// flushSize is how much of a reply may wait for more.
	flushSize = 16 << 10
	// maxKeptBuffer is the largest buffer that an Exchange keeps for the next request.
	maxKeptBuffer = 128 << 10
)

// An Exchange is one request and its reply. It is used again for other requests.
//
// It is an http.ResponseWriter for short replies, which it holds until the handler
// returns, and to which it adds a Content-Length. A reply that streams starts with Begin.
type Exchange struct {
	http1.Request
	// Body is valid until the handler returns.
	Body []byte
	// RequestHeader and Uninterpreted are empty until Interpret divides Fields between them.
	RequestHeader http.Header
	Uninterpreted []http1.Field

	conn   *conn
	values []string // RequestHeader's values point here

	header  http.Header
	lines   []byte // of the reply, beside those of header
	scratch []byte
	status  int
	held    []byte // the body of a reply that has not begun

	out     []byte // not yet sent
	sent    framing
	closing bool  // the head says that the connection ends
	err     error // once set, nothing more is sent

	date     []byte // a whole line
	dateEnds time.Time
}

// A framing is how the client learns where a reply's body ends.
type framing int

const (
	notBegun framing = iota
	noBody
	statedLength
	chunked
)

func newExchange() *Exchange {
	return &Exchange{RequestHeader: http.Header{}, header: http.Header{}, scratch: make([]byte, 0, 1<<10)}
}

func (x *Exchange) reset() {
	clear(x.RequestHeader)
	clear(x.header)
	x.conn, x.Body, x.err = nil, nil, nil
	x.status, x.sent, x.closing = 0, notBegun, false
	x.values, x.held, x.out = x.values[:0], x.held[:0], x.out[:0]
	x.Uninterpreted, x.lines = x.Uninterpreted[:0], x.lines[:0]
	if cap(x.held)+cap(x.out) > maxKeptBuffer {
		x.held, x.out = nil, nil
	}
}

// Context ends when the client leaves or the drain runs out. Unlike that of an
// http.Request, it goes on after the handler has returned.
func (x *Exchange) Context() context.Context { return x.conn.ctx }

// Peer returns the address that the request came from, and that address as text.
func (x *Exchange) Peer() (netip.Addr, string) { return x.conn.peer, x.conn.peerText }

// IsTLS reports whether the request came over TLS.
func (x *Exchange) IsTLS() bool { return x.conn.tls != nil }

// Interpret puts the request's fields whose names are wanted in RequestHeader,
// and the others in Uninterpreted.
func (x *Exchange) Interpret(wanted func(name string) bool) {
	for _, field := range x.Fields {
		if !wanted(field.Name) {
			x.Uninterpreted = append(x.Uninterpreted, field)
		} else if earlier, ok := x.RequestHeader[field.Name]; ok {
			x.RequestHeader[field.Name] = append(earlier, field.Value)
		} else {
			n := len(x.values)
			x.values = append(x.values, field.Value)
			x.RequestHeader[field.Name] = x.values[n : n+1 : n+1]
		}
	}
}

// Header implements http.ResponseWriter.
func (x *Exchange) Header() http.Header { return x.header }

// WriteLines implements httpreply.LineWriter.
func (x *Exchange) WriteLines(lines []byte) { x.lines = append(x.lines, lines...) }

// AvailableBuffer implements httpreply.LineWriter.
func (x *Exchange) AvailableBuffer() []byte { return x.scratch }

// WriteHeader implements http.ResponseWriter, for a final status.
func (x *Exchange) WriteHeader(status int) {
	if x.status == 0 {
		x.status = status
	}
}

// Status is that of the reply, or 0 if there is none yet.
func (x *Exchange) Status() int { return x.status }

// Inform sends a 1xx reply.
func (x *Exchange) Inform(status int, fields []http1.Field) error {
	x.appendStatusLine(status)
	x.appendFields(fields)
	x.out = append(x.out, "\r\n"...)
	return x.Flush()
}

// Begin starts a reply with Header and the given fields, which must be valid and
// say nothing of framing. The length may be http1.UnknownLength.
func (x *Exchange) Begin(status int, length int64, fields []http1.Field) {
	x.status = status
	x.appendStatusLine(status)
	x.out = append(x.out, x.lines...)
	if len(x.header) > 0 {
		for name, values := range x.header {
			x.out = http1.AppendValues(x.out, name, values)
		}
	}
	if hasDate := x.appendFields(fields); !hasDate {
		x.appendDate()
	}

	switch {
	case !http1.HasBody(x.Method, status):
		x.sent = noBody
	case length == http1.UnknownLength:
		x.sent = chunked
		x.out = append(x.out, "Transfer-Encoding: chunked\r\n"...)
	default:
		x.sent = statedLength
	}
	// A reply to HEAD states the length that GET would get.
	if length != http1.UnknownLength && http1.HasBody(http.MethodGet, status) {
		x.out = append(x.out, "Content-Length: "...)
		x.out = strconv.AppendInt(x.out, length, 10)
		x.out = append(x.out, "\r\n"...)
	}
	x.closing = x.Close || !x.conn.socket.KeepAlive()
	if x.closing {
		x.out = append(x.out, "Connection: close\r\n"...)
	}
	x.out = append(x.out, "\r\n"...)
}

func (x *Exchange) appendStatusLine(status int) {
	x.out = append(x.out, "HTTP/1.1 "...)
	x.out = strconv.AppendInt(x.out, int64(status), 10)
	x.out = append(x.out, ' ')
	x.out = append(x.out, http.StatusText(status)...)
	x.out = append(x.out, "\r\n"...)
}

func (x *Exchange) appendFields(fields []http1.Field) (hasDate bool) {
	for _, field := range fields {
		x.out = http1.AppendField(x.out, field.Name, field.Value)
		if field.Name == "Date" {
			hasDate = true
		}
	}
	return hasDate
}

func (x *Exchange) appendDate() {
	if time.Until(x.dateEnds) <= 0 {
		now := time.Now()
		x.dateEnds = now.Add(time.Second - time.Duration(now.Nanosecond()))
		x.date = http1.AppendField(x.date[:0], "Date", now.UTC().Format(http.TimeFormat))
	}
	x.out = append(x.out, x.date...)
}

// Write adds to the reply's body. After Begin it must be given the stated length in all.
func (x *Exchange) Write(p []byte) (int, error) {
	switch {
	case x.sent == notBegun:
		x.WriteHeader(http.StatusOK)
		x.held = append(x.held, p...)
	case x.sent == noBody || len(p) == 0:
	case x.sent == chunked:
		x.out = strconv.AppendInt(x.out, int64(len(p)), 16)
		x.out = append(x.out, "\r\n"...)
		x.out = append(x.out, p...)
		x.out = append(x.out, "\r\n"...)
	case len(x.out) == 0 && len(p) >= flushSize:
		x.send(p)
	default:
		x.out = append(x.out, p...)
	}
	if len(x.out) >= flushSize {
		return len(p), x.Flush()
	}
	return len(p), x.err
}

// End completes a reply that Begin started. Only a chunked one can have trailers.
func (x *Exchange) End(trailer []http1.Field) {
	if x.sent == chunked {
		x.out = append(x.out, "0\r\n"...)
		x.appendFields(trailer)
		x.out = append(x.out, "\r\n"...)
	}
}

// Abort ends the connection in place of End, so that the client cannot take a
// part of the reply for the whole.
func (x *Exchange) Abort() { x.closing = true }

// Flush sends what has been written since Begin.
func (x *Exchange) Flush() error {
	if len(x.out) > 0 {
		x.send(x.out)
		x.out = x.out[:0]
	}
	return x.err
}

func (x *Exchange) send(p []byte) {
	if x.err != nil {
		return
	}
	if _, x.err = x.conn.stream.Write(p); x.err != nil {
		x.conn.cancel()
	}
}

// Gather goes before a write. It lets the other requests that are ready get as
// far, so that under load the writes come in a burst. Their readers are then woken
// once for many, and waking one costs more than all the parsing does.
func Gather() { runtime.Gosched() }

// finish sends the rest of the reply, and reports whether the connection can go on.
func (x *Exchange) finish() bool {
	if x.sent == notBegun {
		x.WriteHeader(http.StatusOK)
		delete(x.header, "Content-Length")
		x.Begin(x.status, int64(len(x.held)), nil)
		_, _ = x.Write(x.held) // Flush returns its error again
	}
	Gather()
	return x.Flush() == nil && !x.closing && x.conn.ctx.Err() == nil
}

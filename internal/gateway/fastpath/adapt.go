package fastpath

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// Adapt serves h on the fast path. Its replies must be short and state their
// Content-Type, and it must keep nothing of a request but strings.
func Adapt(h http.Handler) Handler {
	return func(x *Exchange) bool {
		if strings.Contains(x.Path, "%") {
			return false // net/http decodes it
		}
		x.Interpret(func(string) bool { return true })
		r := http.Request{
			Method:        x.Method,
			URL:           &url.URL{Path: x.Path, RawQuery: x.Query},
			RequestURI:    x.Target,
			Proto:         "HTTP/1.1",
			ProtoMajor:    1,
			ProtoMinor:    1,
			Host:          x.Host,
			Header:        x.RequestHeader,
			ContentLength: x.BodyLength,
			Body:          http.NoBody,
			Close:         x.Close,
			RemoteAddr:    x.conn.peerAddress,
			TLS:           x.conn.tls,
		}
		if len(x.Body) > 0 {
			r.Body = io.NopCloser(bytes.NewReader(x.Body))
		}
		h.ServeHTTP(x, r.WithContext(x.Context()))
		return true
	}
}

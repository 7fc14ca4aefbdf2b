package gateway

import (
	"bytes"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/gateway/http1"
)

const (
	connectTimeout = 10 * time.Second
	idleTimeout    = 50 * time.Second // under the minute after which many servers and balancers hang up
	maxIdle        = 1024             // connections kept for each upstream
)

// Transport sends requests to upstreams. It leaves bodies as they are, and
// sets no time limit on them.
type Transport struct {
	general *http.Transport
	h2c     *http.Transport
	direct  direct
}

// NewTransport returns a Transport that waits at most timeout for a reply to begin.
func NewTransport(timeout time.Duration) *Transport {
	dialer := net.Dialer{Timeout: min(timeout, connectTimeout)}
	t := &Transport{general: &http.Transport{
		DialContext:            dialer.DialContext,
		Proxy:                  proxyForTLS,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		TLSHandshakeTimeout:    min(timeout, connectTimeout),
		ResponseHeaderTimeout:  timeout,
		ExpectContinueTimeout:  time.Second,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    maxIdle,
		MaxResponseHeaderBytes: http1.MaxReplyHead,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}}
	t.direct = direct{timeout: timeout, pool: pool{dialer: dialer, start: time.Now(), idle: map[string][]*upstreamConn{}}}
	t.direct.messages.New = func() any { return new(bytes.Buffer) }
	t.h2c = t.general.Clone()
	t.h2c.Protocols = new(http.Protocols)
	t.h2c.Protocols.SetUnencryptedHTTP2(true)
	return t
}

// proxyForTLS honours HTTPS_PROXY. A plain upstream is a neighbour, and is dialled directly.
func proxyForTLS(r *http.Request) (*url.URL, error) {
	if r.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == "http" && isGRPC(r) {
		return t.h2c.RoundTrip(r)
	}
	if canSendDirectly(r) {
		return t.direct.roundTrip(r)
	}
	return t.general.RoundTrip(r)
}

// isGRPC reports whether r can only be served over HTTP/2, which without TLS
// cannot be negotiated.
func isGRPC(r *http.Request) bool {
	if r.ProtoMajor != 2 {
		return false
	}
	mediaType := r.Header.Get("Content-Type")
	return mediaType == "application/grpc" || strings.HasPrefix(mediaType, "application/grpc+")
}

// CloseIdleConnections closes the connections that no request is using.
func (t *Transport) CloseIdleConnections() {
	t.general.CloseIdleConnections()
	t.h2c.CloseIdleConnections()
	t.direct.pool.closeIdle(0)
}

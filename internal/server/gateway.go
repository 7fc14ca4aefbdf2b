package server

import (
	"errors"
	"net/http"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/gateway/upstreams"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
)

// Gateway names the listener that forwards requests.
const Gateway = "gateway"

// An upstream is where one policy sends admitted requests.
type upstream struct {
	http.Handler
	relay *upstreams.Relay // nil without upstreams
}

func (s *Server) openGateway() error {
	if !s.policy.HasGateway() {
		return nil
	}
	tlsConfig, err := loadTLS(s.policy.TLS, s.Log)
	if err != nil {
		return err
	}
	if err := s.route(s.policy); err != nil {
		return err
	}
	limited := s.enforcer.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.upstream.Load().ServeHTTP(w, r)
	}))
	return s.openHTTP(&endpoint{name: Gateway, address: s.policy.Listen, tls: tlsConfig},
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			gateway.DropHopHeaders(r.Header)
			limited.ServeHTTP(w, r)
		}))
}

// route points the gateway at p's upstreams. Connections outlive the change.
func (s *Server) route(p *config.Policy) error {
	if p.HasGateway() != s.policy.HasGateway() {
		return errors.New("adding the first upstream or removing the last opens or closes a port, which needs a restart")
	}
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		httpreply.WriteError(w, http.StatusNotFound, "NO_UPSTREAM", "No upstream serves this request.")
	})
	options := gateway.Options{
		Transport:    s.transport,
		Resolver:     &clientip.Resolver{Trusted: p.TrustedProxies, Header: string(p.ClientIPHeader), Logger: s.Log},
		PreserveHost: p.PreserveHost,
		OnError:      func(reply, request http.Header) bool { return s.enforcer.Current().SetCORS(reply, request) },
		Log:          s.Log,
	}
	if p.Upstream != nil {
		handler = gateway.New(p.Upstream, options)
	}
	if len(p.Upstreams) == 0 {
		s.upstream.Store(&upstream{Handler: handler})
		return nil
	}
	var previous *upstreams.Relay
	if running := s.upstream.Load(); running != nil {
		previous = running.relay
	}
	routes, err := upstreams.New(p, handler, upstreams.Options{Gateway: options, Enforcer: s.enforcer, Listen: s.policy.Listen, Observer: s.observer, Bodies: &s.bodies}, previous)
	if err != nil {
		return err
	}
	s.upstream.Store(&upstream{routes, routes})
	return nil
}

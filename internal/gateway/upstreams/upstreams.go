// Package upstreams serves a policy's upstreams: it forwards each request through
// the client-side round trippers of its route, and keeps a target's key from
// being spent by strangers.
package upstreams

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/gateway/heldbody"
	"github.com/sluice/sluice/internal/listenguard"
	"github.com/sluice/sluice/internal/outbound"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/match"
	"github.com/sluice/sluice/internal/policy/rules"
)

// Options are what a Relay needs besides its routes. They are the same for
// every policy that a process loads.
type Options struct {
	// Gateway has the transport, the log and the CORS hook.
	Gateway  gateway.Options
	Enforcer *rules.Enforcer
	Listen   config.Address
	Observer *sluice.Observer
	// Bodies counts the request bodies that are kept for sending again.
	Bodies *heldbody.Budget
}

// A Relay sends each request to the first route that matches.
type Relay struct {
	options Options
	routes  []*route
	rest    http.Handler
	guard   *listenguard.Guard // nil beyond loopback
	// knownOnly says that the policy rejects unknown callers.
	knownOnly bool
}

type route struct {
	config    config.Upstream
	instances int
	matcher   *match.Matcher
	spendsKey bool
	sender    outbound.Sender
	proxy     *gateway.Proxy
}

// New returns the relay of p, which leaves unmatched requests to rest. Routes
// that previous had too keep their queues, learned limits and cache.
func New(p *config.Policy, rest http.Handler, options Options, previous *Relay) (r *Relay, err error) {
	r = &Relay{options: options, rest: rest, knownOnly: p.Clients.Unknown == config.UnknownReject}
	if options.Listen.IsLoopback() {
		if r.guard, err = listenguard.New("", string(options.Listen), ""); err != nil {
			return nil, err
		}
	}
	for _, u := range p.Upstreams {
		at := u.At
		u.At = config.Position{}
		rt := previous.find(u, p.Store.Instances)
		if rt == nil {
			if rt, err = r.build(u, p.Store.Instances, options.Enforcer.Backend()); err != nil {
				return nil, fmt.Errorf("%v: %w", at, err)
			}
		}
		r.routes = append(r.routes, rt)
	}
	return r, nil
}

func (r *Relay) find(u config.Upstream, instances int) *route {
	if r == nil {
		return nil
	}
	for _, rt := range r.routes {
		if rt.instances == instances && reflect.DeepEqual(rt.config, u) {
			return rt
		}
	}
	return nil
}

func (r *Relay) build(u config.Upstream, instances int, backend *engine.Backend) (*route, error) {
	matcher, err := match.Compile(u.Match.Spec())
	if err != nil {
		return nil, err
	}
	observer, options := r.options.Observer, r.options.Gateway
	c := outbound.FallbackConfig{
		Pace:       outbound.PaceConfig{Name: "upstream", Backend: backend, Instances: instances, QueueSize: u.Queue.Size, QueueTimeout: u.Queue.Timeout},
		SpillAfter: u.SpillAfter, Observer: observer, Log: options.Log,
	}
	for _, t := range u.Targets {
		target := outbound.Target{
			Name: t.Name, URL: t.URL, API: t.API, Key: t.APIKey.Reveal(),
			Models: t.Models, Limits: t.Limits, MaxTokens: int64(t.DefaultMaxTokens),
		}
		if t.APIKey.IsSet() {
			if target.Admit, err = admit(t.AllowPaths); err != nil {
				return nil, err
			}
		}
		c.Targets = append(c.Targets, target)
	}
	fallback, err := outbound.NewFallback(outbound.AsSender(options.Transport), c)
	if err != nil {
		return nil, err
	}
	var sender outbound.Sender = &outbound.Retry{Next: fallback, Retries: u.Retries, FirstWait: outbound.FirstWait, MaxWait: u.MaxWait, Observer: observer}
	if u.Cache != nil {
		sender = outbound.NewCache(sender, u.Cache.TTL, int64(u.Cache.MaxSize), observer)
	}
	options.Resolver, options.PreserveHost, options.Explain = nil, false, explain // the API is someone else's
	first := u.Targets[0].URL
	return &route{
		config: u, instances: instances, matcher: matcher,
		spendsKey: slices.ContainsFunc(u.Targets, func(t config.Target) bool { return t.APIKey.IsSet() }),
		sender:    sender,
		proxy:     gateway.New(&url.URL{Scheme: first.Scheme, Host: first.Host}, options),
	}, nil
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	described, err := describe(req)
	if err != nil {
		refuse(w, req, http.StatusBadRequest, "BAD_REQUEST", "The path is not valid.")
		return
	}
	i := slices.IndexFunc(r.routes, func(rt *route) bool { return rt.matcher.Any(described) })
	if i < 0 {
		r.rest.ServeHTTP(w, req)
		return
	}
	rt := r.routes[i]
	if rt.spendsKey && r.guard != nil {
		if refusal := r.guard.Check(req); refusal != nil {
			refuse(w, req, refusal.Status, refusal.Code, refusal.Message)
			return
		}
	}
	// The rules let skipped paths and preflights through unidentified.
	if rt.spendsKey && r.knownOnly && !rules.ClientFrom(req.Context()).Known() {
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, req, http.StatusUnauthorized, "UNAUTHORIZED", "This request would spend the gateway's key, so its caller has to be identified.")
		return
	}
	exchange := &outbound.Exchange{Sender: rt.sender}
	exchange.Caller.Budget = r.options.Bodies
	exchange.Caller.Strip = r.options.Enforcer.Current().Identity.StripCredentials
	if rt.config.Cache != nil {
		exchange.Caller.Scope = r.caller(req)
	}
	rt.proxy.Forward(w, req, exchange)
}

// caller tells the gateway's clients apart: by who they are, or else by address.
func (r *Relay) caller(req *http.Request) string {
	if c := rules.ClientFrom(req.Context()); c.Known() {
		return fmt.Sprintf("%q%q%q", c.ID, c.User, c.Tenant)
	}
	return r.options.Enforcer.Current().Describe(req).Addr.String()
}

func describe(req *http.Request) (*match.Request, error) {
	path, err := match.ParsePath(req.URL.EscapedPath())
	return &match.Request{Method: req.Method, Host: req.Host, Path: path, Header: req.Header}, err
}

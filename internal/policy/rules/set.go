// Package rules applies a policy to requests. It is the one path that the
// gateway, the middleware, the decision service, explain and replay all take:
// skip, instance rules, identify, match, keys, one engine call, settle.
//
// A Call is that path and knows no transport. Enforcer.Handler is its HTTP door.
package rules

import (
	"log/slog"
	"sync"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/llm/tokenizer"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/identity"
	"github.com/sluice/sluice/internal/policy/match"
)

// Set is one policy, ready to apply. It never changes, so a request sees one
// policy from start to end, whatever is reloaded meanwhile.
type Set struct {
	Policy   *config.Policy
	Rules    []*Rule
	Style    httpreply.Style
	Resolver *clientip.Resolver
	Identity *identity.Resolver
	Sink     observe.Sink

	log    *slog.Logger
	skip   *match.Matcher // nil skips nothing
	index  *match.Index   // of Rules
	byName map[string]*Rule
	// anonymous says that no caller can be recognised, or rejected as unknown.
	anonymous bool
	// accounts finds a listed client, user or tenant by name. Few requests
	// need it, and the list can be long.
	accounts func() map[accountName]*config.Account
}

func (e *Enforcer) compile(p *config.Policy, previous *Set) (*Set, error) {
	s := &Set{
		Policy: p, Sink: e.sink, log: e.options.Logger,
		Style:    httpreply.Style{NoXRateLimit: !p.Headers.XRateLimit, NoRateLimit: !p.Headers.RateLimit, Message: p.Message},
		Resolver: &clientip.Resolver{Trusted: p.TrustedProxies, Header: string(p.ClientIPHeader), Logger: e.options.Logger},
		byName:   make(map[string]*Rule, len(p.Rules)),
		accounts: sync.OnceValue(func() map[accountName]*config.Account { return indexAccounts(p.Clients.Listed) }),
	}
	matchers := make([]*match.Matcher, len(p.Rules))
	for i := range p.Rules {
		backend := e.shared
		if p.Rules[i].Scope == config.ScopeInstance {
			backend = e.local
		}
		rule, err := newRule(&p.Rules[i], p, backend)
		if err != nil {
			return nil, err
		}
		if rule.meter != nil && e.options.Memory == nil {
			tokenizer.Load()
		}
		s.Rules, s.byName[rule.Name], matchers[i] = append(s.Rules, rule), rule, rule.matcher
	}
	s.index = match.NewIndex(matchers)
	if p.Skip != nil {
		var err error
		if s.skip, err = match.Compile(p.Skip.Spec()); err != nil {
			return nil, err
		}
	}
	clients, options := p.Clients, identity.Options{Func: e.options.Identify, Logger: s.log}
	if previous != nil {
		options.Previous = previous.Identity
	}
	if e.options.Memory != nil {
		clients.Lookup = nil
		if clients.JWT != nil && clients.JWT.JWKSURL != nil {
			clients.JWT = nil
		}
	}
	s.Identity = identity.New(clients, options)
	s.anonymous = !clients.Configured() && options.Func == nil && clients.Unknown != config.UnknownReject
	return s, nil
}

// Rule returns the rule of that name, or nil.
func (s *Set) Rule(name string) *Rule { return s.byName[name] }

package admin

import (
	"net/http"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/listenguard"
	"github.com/sluice/sluice/internal/policy/config"
)

// access is what a route needs of its caller. Each level includes those before it.
type access int

const (
	// anyone, by a link from another site too. Such a route holds no data.
	anyone access = iota
	scraper
	reader
	writer
)

// String is the name of the role that has this access.
func (a access) String() string {
	return [...]string{"", config.RoleMetrics, config.RoleRead, config.RoleWrite}[a]
}

// An operator is whoever holds one admin token.
type operator struct {
	name   string
	access access
	guard  *listenguard.Guard
}

// operators are all who may use the listener. There is at least one.
type operators []operator

// newOperators fails for a listener that is beyond loopback and has no token.
func newOperators(settings *config.Admin) (operators, error) {
	listen := string(settings.Listen)
	var all operators
	for _, token := range settings.Tokens {
		o := operator{name: token.Name, guard: listenguard.Open(listen, token.Token.Reveal())}
		for level := scraper; level <= writer; level++ {
			if level.String() == token.Role {
				o.access = level
			}
		}
		all = append(all, o)
	}
	if len(all) > 0 && !settings.Token.IsSet() {
		return all, nil
	}

	guard, err := listenguard.New("admin", listen, settings.Token.Reveal())
	name := config.AdminTokenName
	if !settings.Token.IsSet() {
		name = "anonymous"
	}
	return append(all, operator{name: name, access: writer, guard: guard}), err
}

// of returns whose token a request has. For a wrong token it returns the first
// operator, whose guard then refuses the request.
func (all operators) of(r *http.Request) operator {
	authorization := r.Header.Get("Authorization")
	for _, o := range all {
		if o.guard.Authorized(authorization) {
			return o
		}
	}
	return all[0]
}

// check returns why r may not use a route that needs this access, or nil.
func (all operators) check(r *http.Request, needed access) *httpreply.Refusal {
	o := all.of(r)
	if needed == anyone {
		return o.guard.CheckHost(r)
	}
	if refusal := o.guard.Check(r); refusal != nil {
		return refusal
	}
	if o.access < needed {
		return httpreply.Refusalf(http.StatusForbidden, "FORBIDDEN", "The token %q has the role %s. This needs one with the role %s.", o.name, o.access, needed)
	}
	return nil
}

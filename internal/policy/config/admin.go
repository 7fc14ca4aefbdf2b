package config

import "go.yaml.in/yaml/v4"

// The roles of admin tokens.
const (
	RoleMetrics = "metrics"
	RoleRead    = "read"
	RoleWrite   = "write"
)

// AdminTokenName is who is recorded for what is done with admin.token.
const AdminTokenName = "admin"

// Admin is the operator's listener.
type Admin struct {
	Listen Address      `key:"listen" required:"true" doc:"Where the admin listener opens."`
	Token  Secret       `key:"token" doc:"A Bearer token that may do everything. On anything but loopback, this or tokens is required."`
	Tokens []AdminToken `key:"tokens" doc:"Bearer tokens with a name and a role each."`
}

// AdminToken is what one person or program may do on the admin listener.
type AdminToken struct {
	Name  string `key:"name" required:"true" doc:"Who uses it. Each reset and control is kept under this name."`
	Token Secret `key:"token" required:"true" doc:"What the caller sends as Authorization: Bearer TOKEN."`
	Role  string `key:"role" required:"true" enum:"metrics read write" doc:"metrics may read only /metrics, read may read everything, and write may also reset and make controls."`
}

func (a *Admin) check(d *decoder, n *yaml.Node) {
	hasToken := d.has(n, "token") || len(a.Tokens) > 0
	if a.Listen != "" && !a.Listen.IsLoopback() && !hasToken {
		d.errorf(d.at(n, "listen"), "the admin listener %s is not on loopback; set admin.token, or listen on 127.0.0.1", a.Listen)
	}

	names := map[string]bool{}
	nameOf := map[string]string{}
	if a.Token.IsSet() {
		names[AdminTokenName] = true
		nameOf[a.Token.Reveal()] = AdminTokenName
	}
	for _, token := range a.Tokens {
		if names[token.Name] {
			d.errorf(d.at(n, "tokens"), "two admin tokens are called %q; give each a name of its own", token.Name)
		}
		if other, shared := nameOf[token.Token.Reveal()]; shared && token.Token.IsSet() {
			d.errorf(d.at(n, "tokens"), "the admin tokens %q and %q have the same secret; give each its own", other, token.Name)
		}
		names[token.Name] = true
		nameOf[token.Token.Reveal()] = token.Name
	}
}

func (t *AdminToken) check(d *decoder, n *yaml.Node) {
	d.checkName(n, "name", t.Name)
}

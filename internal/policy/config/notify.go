package config

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/internal/algorithm"
)

const (
	maxThresholds = 10
	// shortestWebhookSecret is 24 bytes in base64, the least that Standard Webhooks allows.
	shortestWebhookSecret = 32
	makeWebhookSecret     = `make one with: echo "whsec_$(openssl rand -base64 32)"`
)

// Notify says where to send word that a customer's quota is running out.
type Notify struct {
	URL    *url.URL  `key:"url" required:"true" doc:"Gets a POST for each event."`
	Secret Secret    `key:"secret" required:"true" doc:"Signs events as Standard Webhooks: base64, with or without whsec_ in front."`
	At     []Percent `key:"at" default:"80%, 100%" doc:"The shares of a quota at which an event is sent, from 1% to 100%."`
}

// A Percent is a whole percentage from 1 to 100.
type Percent int

func (p Percent) String() string { return strconv.Itoa(int(p)) + "%" }

// UnmarshalText reads 80%, or 80. A bare 1 is refused, since it may mean the whole.
func (p *Percent) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(string(text), "%")))
	if err != nil || n < 1 || n > 100 || string(text) == "1" {
		return fmt.Errorf("%.40q is not a threshold; write a whole percentage from 1%% to 100%%, such as 80%%", text)
	}
	*p = Percent(n)
	return nil
}

// check also sorts the thresholds.
func (c *Notify) check(d *decoder, n *yaml.Node) {
	slices.Sort(c.At)
	c.At = slices.Compact(c.At)
	if len(c.At) == 0 || len(c.At) > maxThresholds {
		d.errorf(d.at(n, "at"), "at has %d thresholds; write from 1 to %d, such as [80%%, 100%%]", len(c.At), maxThresholds)
	}
	if !c.Secret.IsSet() {
		return
	}
	secret := c.Secret.Reveal()
	if _, err := standardwebhooks.NewWebhook(secret); err != nil {
		d.errorf(d.at(n, "secret"), "the secret is not base64, which receivers' libraries need; %s", makeWebhookSecret)
	} else if len(strings.TrimPrefix(secret, "whsec_")) < shortestWebhookSecret {
		d.warnf(d.at(n, "secret"), "a secret this short can be guessed from one event; %s", makeWebhookSecret)
	}
}

// Notifies reports whether the policy sends events about a rule's quotas.
func (p *Policy) Notifies(r *Rule) bool {
	return p.Notify != nil && !r.Shadow && r.KeyedByCustomer() && slices.ContainsFunc(r.AllLimits(), isQuota)
}

func isQuota(spec algorithm.Spec) bool {
	params, _ := spec.Compile() // the loader has kept only limits that compile
	return params.IsQuota()
}

func (p *Policy) checkNotify(d *decoder, n *yaml.Node) {
	if p.Notify == nil {
		return
	}
	const noDatabase = "notify needs a database for its outbox; set data_dir or database, or serve with --data DIR"
	switch {
	case d.NoDatabase:
		d.warnf(d.at(n, "notify"), "only sluice serve sends the webhooks of notify, since they need a database; this program sends none")
	case p.HasDatabase():
	case d.Serve:
		d.errorf(d.at(n, "notify"), noDatabase)
	default:
		d.warnf(d.at(n, "notify"), noDatabase)
	}
	if !slices.ContainsFunc(p.Rules, func(r Rule) bool { return p.Notifies(&r) }) {
		d.warnf(d.at(n, "notify"), "notify has nothing to watch; it needs a rule with key: client or key: tenant, "+
			"and a fixed window of an hour or more, such as 1000/d or 1000/month")
	}
}

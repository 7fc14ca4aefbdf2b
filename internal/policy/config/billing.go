package config

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/internal/algorithm"
)

// renewsOnBillingDay is the value of a limit's renews.
const renewsOnBillingDay = "billing-day"

// A BillingDay is the day of the month on which a client's billing period
// begins. 0 means that none was given, which is as good as 1.
type BillingDay int

// UnmarshalText reads a day from 1 to 31. Programs that export numbers often write 17 as 17.0.
func (b *BillingDay) UnmarshalText(text []byte) error {
	day, err := strconv.ParseFloat(string(text), 64)
	if err != nil || day != math.Trunc(day) || day < 1 || day > algorithm.MaxBillingDay {
		return fmt.Errorf("%.40q is not a day of the month; write a number from 1 to 31", text)
	}
	*b = BillingDay(day)
	return nil
}

// OrFirst is the day, or 1 if none was given.
func (b BillingDay) OrFirst() int { return max(int(b), 1) }

// FollowBillingDay reports whether any of the limits renews on the client's billing day.
func (l Limits) FollowBillingDay() bool {
	return slices.ContainsFunc(l, func(s algorithm.Spec) bool { return s.RenewsOnBillingDay })
}

func (r *Rule) checkRenews(d *decoder, n *yaml.Node) {
	if r.AllLimits().FollowBillingDay() && !r.KeyedByCustomer() {
		d.errorf(d.at(n, "key"), "rule %q renews on a billing day, which belongs to a client or a tenant; "+
			"write key: client or key: tenant, or drop renews", r.Name)
	}
}

// KeyedByCustomer reports whether the rule counts each client or each tenant apart.
func (r *Rule) KeyedByCustomer() bool { return r.keyedBy(PartClient, PartTenant) }

// checkBillingDays requires the listed clients that share a count to agree on
// its day. Otherwise whichever of them came first in a period would decide.
func (p *Policy) checkBillingDays(d *decoder) {
	if !d.listsBillingDay() {
		return
	}
	d.checkSameBillingDay("client", func(a *Account) string { return a.ID })

	renewsByTenant := slices.ContainsFunc(p.Rules, func(r Rule) bool {
		return r.AllLimits().FollowBillingDay() && r.keyedBy(PartTenant) && !r.keyedBy(PartClient)
	})
	if renewsByTenant {
		d.checkSameBillingDay("tenant", func(a *Account) string { return a.Tenant })
	}
}

func (d *decoder) listsBillingDay() bool {
	return slices.ContainsFunc(d.listed, func(entry listing) bool { return entry.account.BillingDay != 0 })
}

// checkSameBillingDay compares each entry with the first one of the same name.
func (d *decoder) checkSameBillingDay(what string, nameOf func(*Account) string) {
	firstOf := make(map[string]*listing)
	for i := range d.listed {
		entry := &d.listed[i]
		name := nameOf(entry.account)
		first := firstOf[name]
		switch {
		case name == "":
		case first == nil:
			firstOf[name] = entry
		case first.account.BillingDay.OrFirst() != entry.account.BillingDay.OrFirst():
			d.report(entry.at, "%s %q has %s here, and %s at %s; give all its entries the same billing_day",
				what, name, entry.account.BillingDay.words(), first.account.BillingDay.words(), first.at)
		}
	}
}

func (b BillingDay) words() string {
	if b == 0 {
		return "no billing day"
	}
	return fmt.Sprint("billing day ", int(b))
}

// warnNoBillingDays warns of rules that renew on a day that no client can have.
func (d *decoder) warnNoBillingDays(p *Policy, ruleNodes []*yaml.Node) {
	c := &p.Clients
	fromToken := c.JWT != nil && c.JWT.Claims.BillingDay != ""
	fromProxy := c.Headers != nil && c.Headers.BillingDay != ""
	fromChecks := p.Decide != nil && !c.Configured()
	if d.OwnIdentity || c.Lookup != nil || fromToken || fromProxy || fromChecks || d.listsBillingDay() {
		return
	}
	for i := range p.Rules {
		if r := &p.Rules[i]; r.AllLimits().FollowBillingDay() {
			d.warnf(ruleNodes[i], "no client has a billing day, so rule %q renews on the 1st for all; "+
				"write billing_day in the list of clients, in clients.jwt.claims or in clients.headers", r.Name)
		}
	}
}

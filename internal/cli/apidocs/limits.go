// Package apidocs describes a policy to the consumers of an API.
//
// Both formats are written from the values in this file, which hold only what
// may be told: no private or shadow rule, client, override, exemption or header value.
package apidocs

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/policy/config"
)

type rule struct {
	Name    string   `json:"rule"`
	Methods []string `json:"methods,omitempty"`
	Paths   []string `json:"paths,omitempty"`
	Hosts   []string `json:"hosts,omitempty"`
	Models  []string `json:"models,omitempty"`
	// Partial marks a rule that also depends on something untold.
	Partial  bool     `json:"partial,omitempty"`
	Per      []string `json:"per"`
	Cost     int64    `json:"cost"`
	Statuses []string `json:"counted_statuses,omitempty"`
	Plans    []plan   `json:"plans"`
	// Refusal is nil for the usual 429.
	Refusal *refusal `json:"refusal,omitempty"`

	config *config.Rule
}

type refusal struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
}

func (r rule) hasOwnStatus() bool {
	return r.Refusal != nil && r.Refusal.Status != http.StatusTooManyRequests
}

// plan has no name where the limits hold for everyone, and no limits where it is unlimited.
type plan struct {
	Name   string  `json:"plan,omitempty"`
	Limits []limit `json:"limits"`
}

type limit struct {
	Limit       int64  `json:"limit"`
	Unit        string `json:"unit"`
	Window      string `json:"window"`
	Description string `json:"description"`

	spec algorithm.Spec
}

func publicRules(p *config.Policy) []rule {
	public := []rule{}
	for _, r := range p.Rules {
		if r.Private || r.Shadow {
			continue
		}
		out := rule{
			Name: r.Name, Cost: r.Cost, Partial: len(r.Match.Headers) > 0,
			Methods: config.Strings(r.Match.Methods), Paths: config.Strings(r.Match.Paths),
			Hosts: config.Strings(r.Match.Hosts), Models: r.Match.Models,
			config: &r,
		}
		if r.Refusal != nil {
			out.Refusal = &refusal{r.Refusal.Status, r.Refusal.Code}
		}
		for _, part := range r.Key {
			out.Per = append(out.Per, describePart(part))
		}
		if r.Count != nil {
			for _, status := range r.Count.Status {
				out.Statuses = append(out.Statuses, status.String())
			}
		}
		plans := r.Plans
		if len(plans) == 0 {
			plans = config.Plans{{Limits: r.Limits}}
		}
		for _, p := range plans {
			out.Plans = append(out.Plans, publicPlan(p))
		}
		// A rule that limits only its overrides would tell that they exist.
		if slices.ContainsFunc(out.Plans, func(p plan) bool { return len(p.Limits) > 0 }) {
			public = append(public, out)
		}
	}
	return public
}

func publicPlan(p config.Plan) plan {
	out := plan{Name: p.Name, Limits: []limit{}}
	for _, spec := range p.Limits {
		out.Limits = append(out.Limits, limit{spec.N, spec.Unit.String(), spec.Window(), describeLimit(spec), spec})
	}
	return out
}

func anyLimit(rules []rule, is func(algorithm.Spec) bool) bool {
	for _, r := range rules {
		for _, p := range r.Plans {
			if slices.ContainsFunc(p.Limits, func(l limit) bool { return is(l.spec) }) {
				return true
			}
		}
	}
	return false
}

func describePart(part config.KeyPart) string {
	switch part.Kind {
	case config.PartIP:
		return "IP address"
	case config.PartTenant:
		return "organisation"
	case config.PartHeader, config.PartCookie:
		return fmt.Sprintf("value of the %s %s", part.Name, part.Kind)
	case config.PartQuery:
		return "value of the query parameter " + part.Name
	case config.PartParam:
		return "value of {" + part.Name + "} in the path"
	case config.PartJSON, config.PartForm:
		return "value of the field " + part.Name
	}
	return string(part.Kind)
}

func describeLimit(spec algorithm.Spec) string {
	amount := count(spec.N, strings.TrimSuffix(strings.ReplaceAll(spec.Unit.String(), "-", " "), "s"))
	kind := spec.Algorithm()
	switch {
	case spec.N == 0:
		return "not available"
	case kind == algorithm.Concurrent:
		return amount + " at a time"
	}
	period := describePeriod(spec)
	text := amount + " per " + period
	switch {
	case kind == algorithm.FixedWindow && (period == "day" || spec.Calendar == algorithm.Month):
		zone := "UTC"
		if spec.Location != nil {
			zone = spec.Location.String()
		}
		text += ", renewed at midnight " + zone
		if spec.RenewsOnBillingDay {
			text += " on your billing day, or on the last day of a month that is too short for it"
		} else if spec.Calendar == algorithm.Month {
			text += " on the 1st"
		}
	case kind == algorithm.LeakyBucket:
		text += ", evenly spaced"
	case spec.Burst != 0 && spec.Burst != spec.N:
		text += ", in bursts of up to " + grouped(spec.Burst)
	}
	return text
}

func describePeriod(spec algorithm.Spec) string {
	if spec.RenewsOnBillingDay {
		return "billing month"
	}
	if spec.Calendar == algorithm.Month {
		return "calendar month"
	}
	for _, unit := range []struct {
		milliseconds int64
		name         string
	}{{86_400_000, "day"}, {3_600_000, "hour"}, {60_000, "minute"}, {1000, "second"}, {1, "millisecond"}} {
		if length := unit.milliseconds * 1e6; int64(spec.Period)%length == 0 {
			return strings.TrimPrefix(count(int64(spec.Period)/length, unit.name), "1 ")
		}
	}
	return spec.Period.String()
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

func grouped(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

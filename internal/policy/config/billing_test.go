package config

import (
	"errors"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
)

const billedLimits = "limits: [{rate: 10/month, renews: billing-day}]"

// problemsOf returns a policy's errors, or if it has none its warnings.
func problemsOf(text string) Problems {
	p, err := Parse("p.yaml", []byte(text), Options{})
	if problems, failed := errors.AsType[Problems](err); failed {
		return problems
	}
	return p.Warnings
}

func TestMistakesInBillingDaysAndRefusals(t *testing.T) {
	const oneTenant = "clients: {list: [{id: a, api_key: k, tenant: t, billing_day: 3}, {id: b, api_key: l, tenant: t}]}\n"
	for _, c := range [][2]string{
		{client("api_key: k, billing_day: 32"), `p.yaml:1:51: billing_day: "32" is not a day of the month; write a number from 1 to 31`},
		{client("api_key: k, billing_day: 0"), "from 1 to 31"},
		{client("api_key: k, billing_day: 2024-03-17"), "from 1 to 31"},
		{client("api_key: k, billing_day: 1.5"), "from 1 to 31"},
		{client("api_key: k, billing_day: NaN"), "from 1 to 31"},
		{client("api_key: k, billing_day: 3}, {id: a, api_key: l, billing_day: 4"), `client "a" has billing day 4 here, and billing day 3 at p.yaml:1:18`},
		{oneTenant + rule("key: tenant, "+billedLimits), `tenant "t" has no billing day here, and billing day 3 at`},
		{oneTenant + rule(billedLimits), "write key: client or key: tenant"},
		{oneTenant + rule("key: client, limits: [{rate: 10/30d, renews: billing-day}]"), "write a rate such as 1000/month"},
		{oneTenant + rule("key: client, limits: [{rate: 10/month, renews: billing_day}]"), `did you mean "billing-day"?`},
		{"upstreams: [{targets: [{url: 'http://a.test', " + billedLimits + "}]}]", "drop renews"},
		{"clients: {list: [{id: a, api_key: k}]}\n" + rule("key: client, "+billedLimits), "no client has a billing day"},

		{rule("limits: 1/s, refusal: {status: 200}"), "write at least 400"},
		{rule("limits: 1/s, refusal: {status: 600}"), "write at most 599"},
		{rule("limits: 1/s, refusal: {code: quota spent}"), "such as QUOTA_SPENT"},
		{"decide: {envoy: 8082}\n" + rule("limits: 1/s, refusal: {status: 402}"), "Envoy sends its own"},
	} {
		expectOne(t, c[0], problemsOf(c[0]), c[1])
	}

	byClient := oneTenant + rule("key: client, "+billedLimits)
	assert.Equal(t, "problems where a tenant's clients count apart", len(problemsOf(byClient)), 0)
}

func TestBillingDaysAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{"8", "08", `"8"`, "8.0", "' 8 '"} {
		p := assert.Must(Parse("p.yaml", []byte(client("api_key: k, billing_day: "+text)), Options{}))
		assert.Equal(t, text, p.Clients.List[0].BillingDay, 8)
	}
}

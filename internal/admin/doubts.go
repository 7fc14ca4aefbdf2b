package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/controls"
	"github.com/sluice/sluice/internal/policy/rules"
)

const strangerRemark = "The policy does not list this name, and Sluice remembers no request with it. Check the spelling."

// checkWhatIsKnown refuses an override or grant that rests on a guess, or says
// in its remarks that it does.
func checkWhatIsKnown(draft *rules.Draft, key *rules.Located) *httpreply.Refusal {
	if key.Stranger {
		if refusal := checkStrangersName(key.Key); refusal != nil {
			return refusal
		}
		draft.Remarks = append(draft.Remarks, strangerRemark)
	}
	if key.Stranger && draft.EndsOnBillingDay {
		draft.Remarks = append(draft.Remarks, "Its billing day is not known, so the grant ends on the first of the month.")
	}
	if key.PlanSource != rules.PlanUnknown {
		return nil
	}
	if draft.Kind == controls.Grant {
		return httpreply.Refusalf(http.StatusBadRequest, "PLAN_UNKNOWN", `Sluice does not know this caller's plan, and the grant's window depends on it. Name it in "plan".`)
	}
	draft.Remarks = append(draft.Remarks, "The plan is not known, so these limits were compared with the default plan's.")
	return nil
}

// checkStrangersName refuses an unknown name that was surely meant as something else.
func checkStrangersName(key rules.Key) *httpreply.Refusal {
	accountParts := []config.PartKind{config.PartClient, config.PartUser, config.PartTenant}
	for _, part := range accountParts {
		name := key[string(part)]
		if _, err := netip.ParsePrefix(name); err == nil {
			return httpreply.Invalidf("An override or grant is for one key, and %s is a range. Name one address, or put the range under the rule's overrides.", name)
		}
		for _, other := range accountParts {
			if strings.HasPrefix(name, string(other)+"=") {
				return httpreply.Invalidf("This rule counts by %s. Give the %s's name alone, without %q.", part, part, string(other)+"=")
			}
		}
	}
	return nil
}

// doubtBlock returns what the operator should know of a block that may stop
// nobody. It may read the database.
func (h *handler) doubtBlock(ctx context.Context, g *rules.Generation, c *NewControl) (remarks []string, refusal *httpreply.Refusal) {
	isKnown := func(kind config.PartKind, name string) bool {
		return g.AccountProfile(ctx, h.Seen, kind, strings.TrimSpace(name)).Known
	}
	switch {
	case c.Client != "" && !isKnown(config.PartClient, c.Client):
		if isKnown(config.PartTenant, c.Client) {
			return nil, httpreply.Invalidf(`%.80q is a tenant, and no client that Sluice knows. Block it as "tenant", or with --tenant.`, c.Client)
		}
		return []string{strangerRemark}, nil
	case c.Tenant != "" && !isKnown(config.PartTenant, c.Tenant):
		return []string{strangerRemark}, nil
	case c.Address != "" && isKnown(config.PartClient, c.Address):
		return []string{fmt.Sprintf(`This blocks the address. A client has %q as its id: block that as "client", or with --client.`, c.Address)}, nil
	}
	return nil, nil
}

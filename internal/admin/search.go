package admin

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/database/records"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/policy/seen"
)

const maxPartialMatches = 20

// Matches is the reply to GET /v1/search.
type Matches struct {
	Matches []Match `json:"matches"`
	Missing []Gap   `json:"missing"`
	// Note says why a search that found nothing may have missed.
	Note string `json:"note,omitempty"`
}

// A Match is a customer that a text may stand for.
type Match struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
	// Partial says that the id only contains the text.
	Partial bool `json:"partial,omitempty"`
	// Refusal is set where the text is the id of a request that was refused.
	Refusal *records.Refusal `json:"refusal,omitempty"`
}

func (h *handler) search(w http.ResponseWriter, r *http.Request) {
	g := h.Enforcer.Current()
	text := strings.TrimSpace(r.URL.Query().Get("q"))
	if text == "" || !config.IsName(text) {
		httpreply.Invalidf(`"q" must be a client's id, a tenant, an address or a request id, of at most %d bytes.`, config.MaxName).Write(w)
		return
	}
	if refusal := g.RefuseAPIKey(text); refusal != nil {
		refusal.Write(w)
		return
	}

	found := &Matches{Matches: []Match{}, Missing: []Gap{}}
	incomplete := false
	for _, kind := range []string{KindClient, KindTenant, KindAddress} {
		profile, notAnAddress := h.profile(r.Context(), g, kind, text)
		if notAnAddress != nil {
			continue
		}
		incomplete = incomplete || profile.Incomplete
		if kind == KindAddress {
			// As it was typed, since refusals are kept by the whole of an IPv6 address.
			found.Matches = append(found.Matches, Match{Kind: kind, ID: profile.Addr.String()})
		} else if profile.Known {
			found.Matches = append(found.Matches, Match{Kind: kind, ID: text})
		}
	}
	if len(found.Matches) == 0 {
		h.addRefusedCallers(r.Context(), found, text)
	}

	clients, err := h.Seen.Find(r.Context(), seen.Query{Field: seen.ByPartOfName, Text: text})
	found.Matches = append(found.Matches, partialMatches(g, clients, text)...)
	if incomplete || err != nil {
		found.Missing = append(found.Missing, profileGap())
	}
	if len(found.Matches) == 0 {
		found.Note = "Sluice knows no client or tenant by this name. A request id is found only if its request was refused, and was among the first of its kind in that minute."
	}
	writeJSON(w, found)
}

func (h *handler) addRefusedCallers(ctx context.Context, found *Matches, requestID string) {
	refused, gaps := h.searchRefusals(ctx, records.RefusalQuery{RequestID: requestID, Max: recentRefusals})
	found.Missing = append(found.Missing, gaps...)
	for _, refusal := range refused.Refusals {
		match := Match{Kind: KindClient, ID: refusal.Client, Refusal: &refusal}
		if refusal.Client == "" {
			match.Kind = KindAddress
			match.ID = refusal.Address
		}
		repeated := slices.ContainsFunc(found.Matches, func(m Match) bool { return m.Kind == match.Kind && m.ID == match.ID })
		if match.ID != "" && !repeated {
			found.Matches = append(found.Matches, match)
		}
	}
}

// partialMatches finds text in the names of listed clients, and of those given.
func partialMatches(g *rules.Generation, clients []seen.Client, text string) []Match {
	found := map[Match]bool{}
	consider := func(kind, name string) {
		if name != text && seen.ContainsFold(name, text) {
			found[Match{Kind: kind, ID: name, Partial: true}] = true
		}
	}
	for _, c := range clients {
		consider(KindClient, c.ID)
		consider(KindTenant, c.Tenant)
	}
	for _, account := range g.Policy.Clients.Listed {
		consider(KindClient, account.ID)
		consider(KindTenant, account.Tenant)
	}
	// The shortest names are the nearest.
	matches := slices.SortedFunc(maps.Keys(found), func(a, b Match) int {
		if len(a.ID) != len(b.ID) {
			return len(a.ID) - len(b.ID)
		}
		return strings.Compare(a.ID+a.Kind, b.ID+b.Kind)
	})
	return matches[:min(len(matches), maxPartialMatches)]
}

package admin

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
)

const (
	maxBody    = 64 << 10
	defaultTop = 20
	maxTop     = 1000
)

// Usage is the reply to GET /v1/usage and POST /v1/reset. It does not repeat
// the key, which may be a credential.
type Usage struct {
	Rule string `json:"rule"`
	Plan string `json:"plan,omitempty"`
	// Shared says that the figures, and a reset, hold for every instance.
	Shared bool          `json:"shared"`
	Limits []rules.Usage `json:"limits"`
}

func (h *handler) usage(w http.ResponseWriter, r *http.Request) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		httpreply.Invalidf("The query is malformed: %v.", err).Write(w)
		return
	}
	g, name, text := h.Enforcer.Current(), query.Get("rule"), query.Get("key")
	key := rules.Key{"": text}
	// Only where one string cannot do, so that any text can be a key.
	if rule := g.Rule(name); rule != nil && len(rule.Config.Key) > 1 {
		var parts rules.Key
		if json.Unmarshal([]byte(text), &parts) == nil {
			key = parts
		}
	}
	if refusal := checkSubject(g, name, key); refusal != nil {
		refusal.Write(w)
		return
	}
	h.writeUsage(w, r, g, name, key, query.Get("plan"))
}

// checkSubject catches the mistakes that are particular to operators.
func checkSubject(g *rules.Generation, name string, key rules.Key) *httpreply.Refusal {
	if name == "" {
		return httpreply.Invalidf(`"rule" is missing. Name a rule of the policy.`)
	}
	rule := g.Rule(name)
	if rule == nil {
		return nil // the generation says so
	}
	for part, value := range key {
		if refusal := g.RefuseAPIKey(value); refusal != nil && !secret(rule, part) {
			return refusal
		}
	}
	return nil
}

// secret reports whether a part of a rule's key may be a credential.
func secret(rule *rules.Rule, name string) bool {
	part := rule.Config.Key[0]
	if name != "" && part.UnmarshalText([]byte(name)) != nil {
		return true
	}
	return part.MayBeSecret()
}

// keyForLog stands a short digest in for what may be a credential.
func keyForLog(rule *rules.Rule, key rules.Key) slog.Attr {
	var parts []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(key)) {
		value := clip(key[name])
		if secret(rule, name) {
			digest := sha256.Sum256([]byte(key[name]))
			value = fmt.Sprintf("sha256:%x", digest[:4])
		}
		if name == "" {
			return slog.String("key", value)
		}
		parts = append(parts, slog.String(name, value))
	}
	return slog.GroupAttrs("key", parts...)
}

func (h *handler) writeUsage(w http.ResponseWriter, r *http.Request, g *rules.Generation, name string, key rules.Key, plan string) {
	rule := g.Rule(name)
	if plan == "" && rule != nil {
		plan = h.planSeen(g, rule, key)
	}
	limits, shown, refusal := g.Usage(r.Context(), name, key, plan)
	if address := asAddress(rule, key); refusal == nil && address != nil && !slices.ContainsFunc(limits, inUse) {
		limits, shown, refusal = g.Usage(r.Context(), name, address, plan)
	}
	if refusal != nil {
		refusal.Write(w)
		return
	}
	shared := h.redis && rule.Config.Scope != config.ScopeInstance
	writeJSON(w, Usage{Rule: name, Plan: shown, Shared: shared, Limits: limits})
}

func inUse(limit rules.Usage) bool { return limit.Remaining != nil && *limit.Remaining < limit.Limit }

// asAddress returns the other reading of a key, or nil. Under a rule that counts
// by a header or field, an address may be its value, or a caller that sent none.
func asAddress(rule *rules.Rule, key rules.Key) rules.Key {
	if rule == nil || len(rule.Config.Key) > 1 || rule.Config.Key[0].Name == "" {
		return nil
	}
	if _, err := netip.ParseAddr(strings.TrimSuffix(key[""], "/64")); err != nil {
		return nil
	}
	return rules.Key{string(config.PartIP): key[""]}
}

// planSeen finds the plan of a client that the policy does not list, such as
// one that brings it in a JWT, from its recent requests.
func (h *handler) planSeen(g *rules.Generation, rule *rules.Rule, key rules.Key) string {
	id := key[string(config.PartClient)]
	if rule.Config.Key[0].Kind == config.PartClient && id == "" {
		id = key[""]
	}
	if g.Account(id) != nil {
		return ""
	}
	plan := h.top.planOf(id)
	if _, ok := rule.Config.Plans.Find(plan); !ok {
		return ""
	}
	return plan
}

func (h *handler) topClients(w http.ResponseWriter, r *http.Request) {
	n := defaultTop
	if text := r.URL.Query().Get("n"); text != "" {
		var err error
		if n, err = strconv.Atoi(text); err != nil || n < 1 || n > maxTop {
			httpreply.Invalidf(`"n" must be a whole number from 1 to %d.`, maxTop).Write(w)
			return
		}
	}
	writeJSON(w, h.top.top(n))
}

func (h *handler) policy(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, h.Enforcer.Current().Policy.Redacted())
}

func writeJSON(w http.ResponseWriter, reply any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply) // fails only if the caller has gone
}

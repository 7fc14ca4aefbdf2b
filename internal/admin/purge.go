package admin

import (
	"crypto/sha256"
	"net/http"
	"strings"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
)

// PurgeRequest is the body of POST /v1/purge. It has one of its fields.
type PurgeRequest struct {
	Client string `json:"client,omitempty"`
	APIKey string `json:"api_key,omitempty"`
}

// Purged is the reply to POST /v1/purge.
type Purged struct {
	// Purged is how many answers this instance has dropped.
	Purged *int `json:"purged"`
	// Shared says that the other instances on the database will drop theirs.
	Shared bool   `json:"shared"`
	Note   string `json:"note,omitempty"`
}

func (h *handler) purge(w http.ResponseWriter, r *http.Request) {
	var wanted PurgeRequest
	if refusal := httpreply.ReadJSON(w, r, maxBody, &wanted); refusal != nil {
		refusal.Write(w)
		return
	}
	g := h.Enforcer.Current()
	client, apiKey := strings.TrimSpace(wanted.Client), strings.TrimSpace(wanted.APIKey)
	if (client == "") == (apiKey == "") || !config.IsName(client) {
		httpreply.Invalidf(`Send {"client":"ID"} or {"api_key":"KEY"}.`).Write(w)
		return
	}
	if refusal := g.RefuseAPIKey(client); refusal != nil {
		refusal.Write(w)
		return
	}
	if g.Policy.Clients.Lookup == nil {
		httpreply.WriteError(w, http.StatusConflict, "NO_LOOKUP", "The policy has no clients.lookup, so no answer is cached.")
		return
	}

	digest := config.Digest(sha256.Sum256([]byte(apiKey)))
	count := g.Identity.Purge(func(key config.Digest, id string) bool {
		if client != "" {
			return id == client
		}
		return key == digest
	})
	reply := Purged{Purged: &count}
	if h.Purges != nil {
		reply.Shared = h.Purges.Publish(r.Context(), client, digest) == nil
		if !reply.Shared {
			reply.Note = databaseDown + " Other instances keep their answers, so try again or ask each of them."
		}
	}
	h.audit.Info("cached answers purged", "client", client, "answers", count, "operator", h.operators.of(r).name, "by", r.RemoteAddr)
	writeJSON(w, reply)
}

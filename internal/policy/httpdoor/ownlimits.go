package httpdoor

import (
	"encoding/json"
	"net/http"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/rules"
)

// ownLimits is the reply at rules.WellKnownPath.
type ownLimits struct {
	Plan   string        `json:"plan"`
	Limits []rules.Usage `json:"limits"`
	// Degraded says that the shared store failed, so the figures are this instance's own.
	Degraded bool `json:"degraded,omitempty"`
}

// serveOwnLimits tells a caller where it stands, and returns the reply's status.
func serveOwnLimits(w http.ResponseWriter, r *http.Request, a *rules.Admission) int {
	h := w.Header()
	originAllowed := a.Generation.SetCORS(h, r.Header)
	if a.Preflight {
		if originAllowed {
			h.Set("Access-Control-Allow-Methods", "GET, HEAD")
			h["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"]
		}
		w.WriteHeader(http.StatusNoContent)
		return http.StatusNoContent
	}

	a.SetHeaders(h)
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		h.Set("Allow", "GET, HEAD")
		httpreply.WriteError(w, http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "Use GET.")
		return http.StatusMethodNotAllowed
	}
	h.Set("Content-Type", "application/json")
	h.Set("Cache-Control", "no-store")
	reply := ownLimits{Plan: a.Client.Plan}
	reply.Limits, reply.Degraded = a.OwnUsage(r.Context())
	_ = json.NewEncoder(w).Encode(reply) // it fails only if the client has left
	return http.StatusOK
}

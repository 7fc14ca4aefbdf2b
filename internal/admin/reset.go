package admin

import (
	"cmp"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/controls"
	"github.com/sluice/sluice/internal/policy/rules"
)

// resetRequest is the body of POST /v1/reset.
type resetRequest struct {
	Rule string    `json:"rule"`
	Key  rules.Key `json:"key"`
	Plan string    `json:"plan,omitempty"`
	Note string    `json:"note,omitempty"`
}

func (h *handler) reset(w http.ResponseWriter, r *http.Request) {
	var wanted resetRequest
	if refusal := httpreply.ReadJSON(w, r, maxBody, &wanted); refusal != nil {
		refusal.Message += ` Send {"rule":"NAME","key":"CLIENT"}.`
		refusal.Write(w)
		return
	}
	g := h.Enforcer.Current()
	key, refusal := h.locate(r.Context(), g, rules.Named{Rule: wanted.Rule, Key: wanted.Key, Plan: wanted.Plan})
	once, badKey := onceOf(r, wanted)
	if refusal = cmp.Or(refusal, badKey, checkNote(wanted.Note)); refusal != nil {
		refusal.Write(w)
		return
	}

	// The reset is made within the store's change, so that none goes unrecorded.
	var cleared *bool
	operator := h.operators.of(r).name
	_, err := h.Controls.Add(r.Context(), once, func() (*controls.Control, error) {
		draft, refusal := g.DraftReset(key.Named)
		if refusal != nil {
			return nil, refusal
		}
		logged := []any{"rule", wanted.Rule, keyForLog(g.Rule(wanted.Rule), wanted.Key), "by", r.RemoteAddr, "operator", operator}
		hadUsage, refusal := g.Reset(r.Context(), key)
		if refusal != nil {
			h.audit.Warn("reset did not reach the store", logged...)
			return nil, refusal
		}
		cleared = &hadUsage
		h.audit.Info("usage reset", append(logged, "cleared", hadUsage)...)
		draft.Cleared = cleared
		draft.Note = wanted.Note
		draft.By = operator
		draft.Made = time.Now().Unix()
		draft.Ends = &draft.Made
		return &draft.Control, nil
	})
	if err != nil {
		h.refuseChange(w, err)
		return
	}

	usage, refusal := readUsage(r.Context(), g, key)
	if refusal != nil {
		refusal.Write(w)
		return
	}
	usage.Cleared = cleared
	if cleared == nil {
		usage.addNote("This reset was made before, with the same Idempotency-Key, and was not repeated.")
	}
	writeJSON(w, usage)
}

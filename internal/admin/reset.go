package admin

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/database/controlstore"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/controls"
	"github.com/sluice/sluice/internal/policy/rules"
)

// resetRequest is the body of POST /v1/reset.
type resetRequest struct {
	Rule string    `json:"rule"`
	Key  rules.Key `json:"key"`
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
	if refusal := cmp.Or(checkSubject(g, wanted.Rule, wanted.Key), checkNote(wanted.Note)); refusal != nil {
		refusal.Write(w)
		return
	}

	// The reset is made within the store's change, so that none goes unrecorded.
	operator := h.operators.of(r).name
	_, err := h.Controls.Add(r.Context(), controlstore.Once{}, func() (*controls.Control, error) {
		draft, refusal := g.DraftReset(rules.Named{Rule: wanted.Rule, Key: wanted.Key})
		if refusal != nil {
			return nil, refusal
		}
		logged := []any{"rule", wanted.Rule, keyForLog(g.Rule(wanted.Rule), wanted.Key), "by", r.RemoteAddr, "operator", operator}
		if refusal := resetEveryReading(r.Context(), g, wanted); refusal != nil {
			h.audit.Warn("reset did not reach the store", logged...)
			return nil, refusal
		}
		h.audit.Info("usage reset", logged...)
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
	h.writeUsage(w, r, g, wanted.Rule, wanted.Key, "")
}

// resetEveryReading resets the key, and the address that it may also stand for.
func resetEveryReading(ctx context.Context, g *rules.Generation, wanted resetRequest) *httpreply.Refusal {
	refusal := g.Reset(ctx, wanted.Rule, wanted.Key)
	if address := asAddress(g.Rule(wanted.Rule), wanted.Key); address != nil {
		refusal = cmp.Or(refusal, g.Reset(ctx, wanted.Rule, address))
	}
	return refusal
}

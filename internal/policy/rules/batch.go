package rules

import (
	"context"
	"net/http"
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
)

// A Batch is the answer to several descriptions of one request, as Envoy sends
// them. It must be finished.
type Batch struct {
	// Parts has an entry for each description, in order.
	Parts []BatchPart
	// Refusal is the reply to give, or nil if the request is admitted.
	Refusal *httpreply.Refusal

	refused *Admission // the one that Refusal is from
}

// A BatchPart is what became of one description.
type BatchPart struct {
	// Refused says that it was turned away, or that one of its own limits is spent.
	Refused bool
	// Binding is the one of its own limits that binds most, or nil.
	Binding *engine.Item

	admission *Admission
	hits      []Hit
}

// AdmitAll is Admit for several descriptions of one request. Those in Spend
// mode are charged all or none. Those after the fact are charged in any case.
func (g *Generation) AdmitAll(ctx context.Context, requests []Request) Batch {
	b := Batch{Parts: make([]BatchPart, len(requests))}
	var id string
	if g.namesRequests {
		id = batchID(requests)
	}
	for i := range requests {
		a := g.newAdmission(&requests[i])
		a.Record.RequestID = id
		a.Refusal = a.prepare(ctx)
		b.Parts[i] = BatchPart{
			Refused:   a.Refusal != nil,
			Binding:   a.Instance.Decision.Binding(),
			admission: a,
			hits:      a.Shared.Hits,
		}
	}
	firstRefused := slices.IndexFunc(b.Parts, func(part BatchPart) bool { return part.Refused })

	b.decideTogether(ctx, AfterTheFact)
	if firstRefused < 0 {
		b.decideTogether(ctx, Spend)
	} else {
		b.Parts[firstRefused].admission.recordDecision()
	}
	b.chooseRefusal()
	return b
}

// decideTogether puts the charges of one mode to the store in one call. The
// first description of that mode holds them all, and has the Record.
func (b *Batch) decideTogether(ctx context.Context, mode Mode) {
	takesPart := func(part *BatchPart) bool { return part.admission.Request.Mode == mode && !part.Refused }

	var first *Admission
	for i := range b.Parts {
		part := &b.Parts[i]
		switch {
		case !takesPart(part):
		case first == nil:
			first = part.admission
		default:
			first.Shared.include(&part.admission.Shared)
			first.statedTokens = append(first.statedTokens, part.admission.statedTokens...)
		}
	}
	if first == nil {
		return
	}
	first.Refusal = first.decide(ctx, &first.Shared)
	first.recordDecision()

	for i := range b.Parts {
		if part := &b.Parts[i]; takesPart(part) {
			part.findOwnLimits(&first.Shared.Decision)
		}
	}
}

// findOwnLimits sets Binding and Refused from a decision on many descriptions.
func (part *BatchPart) findOwnLimits(decision *engine.Decision) {
	for i := range decision.Items {
		it := &decision.Items[i]
		own := slices.ContainsFunc(part.hits, func(hit Hit) bool { return hit.Rule.Name == it.Limit.Scope && hit.Key == it.Key })
		if own && it.Visible() && it.Binds(part.Binding) {
			part.Binding = it
		}
	}
	part.Refused = part.Binding != nil && part.Binding.Outcome != engine.Allowed
}

// chooseRefusal takes the first refusal, unless a later one says that Sluice
// could not decide.
func (b *Batch) chooseRefusal() {
	for i := range b.Parts {
		a := b.Parts[i].admission
		if a.Refusal == nil {
			continue
		}
		a.nameRefusal()
		undecided := a.Refusal.Undecided()
		if b.Refusal == nil || undecided {
			b.Refusal = a.Refusal
			b.refused = a
		}
		if undecided {
			return
		}
	}
}

// SetHeaders sets the request's id, the limit headers of all the descriptions,
// and for a refusal those of CORS.
func (b *Batch) SetHeaders(h http.Header) {
	decisions := make([]*engine.Decision, 0, 8)
	for i := range b.Parts {
		a := b.Parts[i].admission
		decisions = append(decisions, &a.Shared.Decision, &a.Instance.Decision)
	}
	g := b.Parts[0].admission.Generation
	g.Style.SetHeaders(h, decisions...)
	httpreply.SetRequestID(h, b.Parts[0].admission.Record.RequestID)
	if b.refused != nil {
		g.SetCORS(h, b.refused.Request.Header)
	}
}

// Finish is Admission.Finish for a door that never sees the reply.
func (b *Batch) Finish(ctx context.Context) {
	for i := range b.Parts {
		b.Parts[i].admission.Finish(ctx, 0)
	}
}

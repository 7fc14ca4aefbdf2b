// Package llm limits calls to language models by their tokens, and counts and
// splits text.
//
// Handler is httplimit.Handler for a limiter with token limits:
//
//	lim, err := sluice.New("chat",
//		sluice.PerMinute(50),
//		sluice.PerMinute(30_000).Of(sluice.InputTokens),
//		sluice.PerMinute(8_000).Of(sluice.OutputTokens))
//	handler, err = llm.Handler(handler, lim, llm.Options{}, httplimit.ByIP())
//
// It reads OpenAI's Chat Completions, Completions, Responses and embeddings,
// Anthropic's Messages, Mistral and Gemini, plain or streamed. It reserves an
// estimate before each call, settles to the usage in the reply, and refuses in
// the dialect of the API that was called.
//
// Importing this package links the tokenizer's vocabulary.
package llm

import (
	"context"
	"net/http"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/llm/meter"
	"github.com/sluice/sluice/internal/llm/tokenizer"
)

// Handler limits the calls to next by requests and tokens together. Requests
// to other endpoints, such as a model list, meet only the request limits.
//
// The options of httplimit choose the key and the limiter, and their functions
// may call Model. They run after the body has been read: one that is too large
// or is not valid JSON is refused even if they would skip the request.
//
// The error says what is wrong with o.
func Handler(next http.Handler, lim *sluice.Limiter, o Options, options ...httplimit.Option) (http.Handler, error) {
	settings, err := o.check()
	if err != nil {
		return nil, err
	}
	tokenizer.Load()
	limited := httplimit.Handler(metered{next, settings}, lim, options...)
	buffers := new(meter.Buffers)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call, refusal := buffers.Open(r, settings)
		defer call.Close()
		if refusal != nil {
			meter.Refuse(w, call.API, *refusal, httpreply.Style{})
			return
		}
		limited.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, call)))
	}), nil
}

// Model returns the model that a request within Handler asks for, as the
// client spelled it, or "" if it names none.
func Model(r *http.Request) string {
	if call := callOf(r); call != nil {
		return call.Model
	}
	return ""
}

type callKey struct{}

func callOf(r *http.Request) *meter.Call {
	call, _ := r.Context().Value(callKey{}).(*meter.Call)
	return call
}

// metered is the wire.Meter that httplimit finds in place of the next handler.
type metered struct {
	next    http.Handler
	options *meter.Options
}

var _ httpreply.Meter = metered{}

// ServeHTTP gets the requests that are not limited.
func (m metered) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.next.ServeHTTP(w, callOf(r).Forward(r))
}

func (m metered) Price(r *http.Request, charge engine.Charge) engine.Cost {
	charges := []engine.Charge{charge}
	callOf(r).Price(r.Context(), charges, []*meter.Options{m.options})
	return charges[0].Cost
}

func (m metered) Refuse(w http.ResponseWriter, r *http.Request, style httpreply.Style, refusal httpreply.Refusal, d *engine.Decision) {
	meter.Refuse(w, callOf(r).API, refusal, style, d)
}

func (m metered) Serve(w http.ResponseWriter, r *http.Request, style httpreply.Style, reservation *engine.Reservation) {
	admission := meter.Admission{
		Style: style, Decisions: []*engine.Decision{&reservation.Decision},
		Settle: func(_ int, actual []engine.Charge) {
			_ = reservation.Settle(r.Context(), actual...) // the store reports its own failures, and the charge stands
		},
	}
	if len(reservation.Items) > 0 {
		admission.Sink = reservation.Items[0].Limiter.Sink()
	}
	callOf(r).Serve(w, r, m.next, admission)
}

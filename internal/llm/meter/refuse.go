package meter

import (
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/llm/llmapi"
)

// setHeaders states the limits of the decisions in the API's own headers.
func setHeaders(h http.Header, api llmapi.API, style httpreply.Style, decisions ...*engine.Decision) {
	if style.NoXRateLimit {
		return
	}
	now := time.Now()
	for _, d := range decisions {
		for i := 0; d != nil && i < len(d.Items); i++ {
			if it := &d.Items[i]; it.Visible() && it.Limit.Kind != algorithm.Concurrent {
				api.SetLimit(h, it.Limit.Unit.String(), it.Limit.Capacity, it.Remaining, max(it.Reset.Sub(now), 0), now)
			}
		}
	}
}

// Refuse writes a refusal in the API's dialect, with the headers by which its
// SDKs choose whether and when to retry. The caller has set the usual headers.
func Refuse(w http.ResponseWriter, api llmapi.API, refusal httpreply.Refusal, style httpreply.Style, decisions ...*engine.Decision) {
	if api == llmapi.None {
		refusal.Write(w)
		return
	}
	h := w.Header()
	setHeaders(h, api, style, decisions...)
	e := llmapi.Error{Status: refusal.Status, Code: refusal.Code, Message: refusal.Message}
	it := httpreply.Binding(decisions...)
	switch {
	case e.Code == codeBusy:
		h.Set("Retry-After", "1")
	case e.Status >= http.StatusInternalServerError:
	case it != nil && it.Outcome == engine.Refused:
		h.Set("Retry-After-Ms", strconv.FormatInt((it.RetryAfter+time.Millisecond-1).Milliseconds(), 10))
	default:
		h.Set("X-Should-Retry", "false")
	}
	if it != nil {
		e.Unit = it.Limit.Unit.String()
	}
	h.Set("Cache-Control", "no-store")
	api.WriteError(w, e)
}

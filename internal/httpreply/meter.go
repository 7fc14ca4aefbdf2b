package httpreply

import (
	"net/http"

	"github.com/sluice/sluice/internal/engine"
)

// A Meter is a handler whose requests cost tokens. It lets package llm take
// part in httplimit's steps, while httplimit links no tokenizer.
type Meter interface {
	// Price adds the request's tokens to a charge for requests.
	Price(*http.Request, engine.Charge) engine.Cost
	// Refuse writes a refusal whose usual headers are set.
	Refuse(http.ResponseWriter, *http.Request, Style, Refusal, *engine.Decision)
	// Serve takes the place of ServeHTTP for an admitted request, and settles it.
	Serve(http.ResponseWriter, *http.Request, Style, *engine.Reservation)
}

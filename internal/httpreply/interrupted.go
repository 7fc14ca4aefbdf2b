package httpreply

import (
	"errors"
	"net/http"
)

// ErrBodyIncomplete is the cause with which a request's context ends when its
// body stalls, breaks off or is malformed.
var ErrBodyIncomplete = errors.New("the request's body was malformed, or did not all arrive")

// ErrCutOff is the cause with which a request's context ends, and reading its
// body fails, when the drain runs out.
var ErrCutOff = errors.New("the server is stopping")

// Interrupted is the reply to a request that ended before it was answered.
// cause is that of its context.
func Interrupted(cause error) Refusal {
	if errors.Is(cause, ErrBodyIncomplete) {
		return Refusal{Status: http.StatusBadRequest, Code: "BAD_REQUEST", Message: "The request's body was malformed, or did not all arrive."}
	}
	return Refusal{Status: http.StatusServiceUnavailable, Code: "REQUEST_CANCELLED", Message: "The request ended before the upstream answered."}
}

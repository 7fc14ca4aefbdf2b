package httpreply

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ReadJSON reads a body of one JSON object, with no field that v lacks, or
// returns the reply that names what is wrong with it.
func ReadJSON(w http.ResponseWriter, r *http.Request, limit int64, v any) *Refusal {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(v)
	if err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return nil
		} else if !errors.As(err, new(*http.MaxBytesError)) {
			err = errors.New("there is more after the object")
		}
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return &Refusal{Status: http.StatusRequestEntityTooLarge, Code: "BODY_TOO_LARGE", Message: fmt.Sprintf("The body is over %d KiB.", limit>>10)}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
		if wrong.Field == "" {
			err = errors.New("it is not an object")
		}
	} else if errors.Is(err, io.EOF) {
		err = errors.New("it is empty")
	}
	return &Refusal{Status: http.StatusBadRequest, Code: "INVALID_REQUEST", Message: fmt.Sprintf("The body is malformed: %.200v.", err)}
}

package httpreply

import "net/http"

// MarkRefused notes, in the Writer behind w, that an admitted request is being
// turned away after all. An error of the upstream's is no such refusal.
func MarkRefused(w http.ResponseWriter) {
	switch writer := w.(type) {
	case *Writer:
		writer.refused = true
	case interface{ Unwrap() http.ResponseWriter }:
		MarkRefused(writer.Unwrap())
	}
}

// Refused reports whether MarkRefused has reached w.
func (w *Writer) Refused() bool { return w.refused }

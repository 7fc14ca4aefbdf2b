package httpreply

import (
	"net/http"

	"github.com/sluice/sluice/internal/engine"
)

// A LineWriter is a reply that takes header lines as bytes too, which saves the
// map and the strings of an http.Header. It states the length of its body itself.
type LineWriter interface {
	// WriteLines adds whole header lines, each valid and with its CRLF.
	WriteLines([]byte)
	// AvailableBuffer returns an empty slice, to append to and pass to the next write.
	AvailableBuffer() []byte
}

// WriteHeaders is SetHeaders for a reply whose limit headers nothing will read or change.
func (s Style) WriteHeaders(w http.ResponseWriter, decisions ...*engine.Decision) {
	lines, ok := w.(LineWriter)
	if !ok {
		s.SetHeaders(w.Header(), decisions...)
		return
	}
	binding := Binding(decisions...)
	if binding == nil {
		return
	}
	b := lines.AvailableBuffer()
	for field := range fieldCount {
		if !s.sends(field) {
			continue
		}
		lineStart := len(b)
		b = append(b, fieldName(field)...)
		b = append(b, ": "...)
		valueStart := len(b)
		b = appendField(b, field, binding, decisions)
		if len(b) == valueStart {
			b = b[:lineStart]
		} else {
			b = append(b, "\r\n"...)
		}
	}
	lines.WriteLines(b)
}

// IsMerged reports whether a Writer merges a header of this canonical name with its own.
func IsMerged(name string) bool {
	switch name {
	case HeaderLimit, HeaderRemaining, HeaderReset, HeaderPolicy, HeaderRateLimit, HeaderRequestID:
		return true
	}
	return false
}

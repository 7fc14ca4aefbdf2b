package httpreply

import "net/http"

const (
	// HeaderRequestID names a request, on its way to the upstream and on its reply.
	HeaderRequestID = "X-Request-Id"
	// headerUpstreamID keeps an id that the upstream gave the request, which its support will ask for.
	headerUpstreamID = "Sluice-Upstream-Request-Id"
)

// SetRequestID shows id, unless it is empty.
func SetRequestID(h http.Header, id string) {
	if id != "" {
		h[HeaderRequestID] = []string{id}
	}
}

// WriteRequestID is SetRequestID for a reply whose id nothing will read or
// change. id must be fit for a header.
func WriteRequestID(w http.ResponseWriter, id string) {
	if id == "" {
		return
	}
	lines, ok := w.(LineWriter)
	if !ok {
		SetRequestID(w.Header(), id)
		return
	}
	line := append(lines.AvailableBuffer(), HeaderRequestID+": "...)
	line = append(line, id...)
	lines.WriteLines(append(line, "\r\n"...))
}

// KeepRequestID has w keep id on the reply, as it keeps the limit headers.
func (w *Writer) KeepRequestID(id string) {
	w.requestID = id
	SetRequestID(w.ResponseWriter.Header(), id)
}

func (w *Writer) mergeRequestID(h http.Header) {
	if w.requestID == "" {
		return
	}
	ids := h[HeaderRequestID]
	if len(ids) == 1 && ids[0] == w.requestID {
		return
	}
	for _, id := range ids {
		if id != w.requestID {
			h.Set(headerUpstreamID, id)
		}
	}
	SetRequestID(h, w.requestID)
}

// RefusalCode is the code of the refusal that was written to w in place of the
// API's reply, or "" if none was.
func (w *Writer) RefusalCode() string { return w.refusalCode }

// For returns r as it is to be written to w. If the request was admitted, a
// Writer stands behind w: r gets that request's id, and the Writer notes r's code.
func (r Refusal) For(w http.ResponseWriter) Refusal {
	for r.RequestID == "" {
		switch writer := w.(type) {
		case *Writer:
			writer.refusalCode = r.Code
			r.RequestID = writer.requestID
			return r
		case interface{ Unwrap() http.ResponseWriter }:
			w = writer.Unwrap()
		default:
			return r
		}
	}
	return r
}

package observe

import "time"

// A Tracer makes the spans of requests. It is an interface so that only the
// program links an exporter.
type Tracer interface {
	// Start joins the trace of the first header that names one, or begins a new trace.
	Start(r *Record, headers ...map[string][]string) Trace
}

// A Trace is the spans of one request. Finished is its last call.
type Trace interface {
	Sink
	// Waited notes a wait in a queue, which ends now.
	Waited(since time.Time)
	// Forward begins the upstream's span, and names it in the request's header.
	Forward(header map[string][]string)
}

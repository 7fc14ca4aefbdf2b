package rules

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/config"
)

// observers are those that watch the requests of one generation.
type observers struct {
	sinks  []observe.Sink
	tracer observe.Tracer // nil without traces
	// observed says that anything reads Records. Otherwise none is filled in.
	observed      bool
	namesRequests bool
}

func (e *Enforcer) newObservers(p *config.Policy) observers {
	o := observers{sinks: slices.Clone(e.sinks), tracer: e.options.Tracer}
	log := e.options.RequestLog
	logs := log != nil && p.Log.Requests != config.LogNone
	if logs && p.Log.Requests == config.LogAll {
		o.sinks = append(o.sinks, log.All())
	} else if logs {
		o.sinks = append(o.sinks, log.Refused())
	}
	o.observed = len(o.sinks) > 0 || o.tracer != nil
	o.namesRequests = e.options.RequestIDs || logs || o.tracer != nil
	return o
}

// traced returns the request's trace, which starts at first use. It is nil
// without traces.
func (a *Admission) traced() observe.Trace {
	if tracer := a.Generation.tracer; tracer != nil && a.trace == nil {
		a.trace = tracer.Start(&a.Record, a.Request.Header, a.Request.AskedWith)
	}
	return a.trace
}

// traceWait notes a wait in a queue, which ends now.
func (a *Admission) traceWait(since time.Time) {
	if trace := a.traced(); trace != nil {
		trace.Waited(since)
	}
}

// handOver readies the request's id and trace for the reply, and for the
// upstream. It changes headers, so it must follow all that reads them.
func (a *Admission) handOver() {
	a.nameRefusal()
	r := &a.Request
	answersItself := r.AsksForLimits && !a.Skipped
	if a.Refusal != nil || !r.PassedOn || answersItself {
		return
	}
	httpreply.SetRequestID(r.Header, a.Record.RequestID)
	if !a.recorded {
		return
	}
	a.Record.PassedOn = true
	a.passedOnAfter = time.Since(a.Record.Began)
	if a.trace != nil {
		a.trace.Forward(r.Header)
	}
}

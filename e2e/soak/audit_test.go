//go:build linux

package soak

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"
)

// audit returns what is wrong with the records of one round. Outage says whether
// Redis failed in it, and wiped is when a node lost its data, if one did.
func audit(records []record, arrivals func(id string) int, outage bool, wiped time.Time) (wrong []string) {
	for _, r := range records {
		if fault := misdelivered(r, arrivals(r.id), outage); fault != "" {
			wrong = append(wrong, fmt.Sprintf("%s request %s at gateway %d %s", r.flow, r.id, r.gateway, fault))
		}
	}
	for _, f := range flows() {
		check := func(by string, shares int, decided func(record) bool) {
			admitted := where(records, func(r record) bool { return r.flow == f.name && r.admitted() && decided(r) })
			if fault := exceeded(f, admitted, shares); fault != "" {
				wrong = append(wrong, fmt.Sprintf("%s: %s admitted %s", f.name, by, fault))
			}
		}
		check("Redis", 1, func(r record) bool { return !r.alone && r.sent.After(wiped) })
		check("Redis, before it lost its data,", 1, func(r record) bool { return !r.alone && r.answered.Before(wiped) })
		for i := range instances {
			check(fmt.Sprint("gateway ", i), instances, func(r record) bool { return r.alone && r.gateway == i })
		}
	}
	return wrong
}

func misdelivered(r record, arrivals int, outage bool) string {
	unavailable := r.status == http.StatusServiceUnavailable
	switch {
	case r.err != nil:
		return fmt.Sprint("was lost: ", r.err)
	case arrivals > 1, r.admitted() && arrivals == 0, r.status > http.StatusOK && arrivals > 0:
		return fmt.Sprintf("got status %d, and reached the upstream %d times", r.status, arrivals)
	case (r.alone || unavailable) && !outage:
		return "was decided without Redis, which was well"
	case r.alone && r.flow == "closed", unavailable && r.flow != "closed":
		return "did not follow its rule's failure mode"
	}
	return ""
}

// exceeded counts only requests that lie wholly within a span, so a slow
// machine can hide an excess but never invent one.
func exceeded(f flow, admitted []record, shares int) string {
	const rounding = time.Millisecond // of the stores' clocks, with room to spare
	slices.SortFunc(admitted, func(a, b record) int { return a.answered.Compare(b.answered) })
	for _, first := range admitted {
		within, inFlight := 0, 0
		for _, r := range admitted {
			if f.most != nil && !r.sent.Before(first.sent) {
				within++
				if span := r.answered.Sub(first.sent); within > f.most(span+rounding, shares) {
					return fmt.Sprintf("%d requests in %v", within, span)
				}
			}
			if f.name == "held" && !r.killed && !r.answered.After(first.answered) && r.left.After(first.answered) {
				if inFlight++; inFlight > slots/shares {
					return fmt.Sprintf("%d requests at once", inFlight)
				}
			}
		}
	}
	return ""
}

func TestAuditFindsEachFault(t *testing.T) {
	now := time.Now()
	many := func(n int, r record) []record {
		r.sent, r.answered, r.left = now, now.Add(time.Millisecond), now.Add(time.Second)
		return slices.Repeat([]record{r}, n)
	}
	for name, c := range map[string]struct {
		records  []record
		arrivals int
		outage   bool
		sound    bool
	}{
		"a full burst":            {records: many(burst, record{flow: "bucket", status: 200}), arrivals: 1, sound: true},
		"one over the burst":      {records: many(burst+1, record{flow: "bucket", status: 200}), arrivals: 1},
		"one over the log":        {records: many(rate+1, record{flow: "log", status: 200}), arrivals: 1},
		"two in one turn":         {records: many(2, record{flow: "queue", status: 200}), arrivals: 1},
		"one over the slots":      {records: many(slots+1, record{flow: "held", status: 200}), arrivals: 1},
		"a full share":            {records: many(rate/instances, record{flow: "log", status: 200, alone: true}), arrivals: 1, outage: true, sound: true},
		"one over a share":        {records: many(rate/instances+1, record{flow: "log", status: 200, alone: true}), arrivals: 1, outage: true},
		"alone without an outage": {records: many(1, record{flow: "log", status: 200, alone: true}), arrivals: 1},
		"sent twice":              {records: many(1, record{flow: "log", status: 200}), arrivals: 2},
		"refused, yet sent":       {records: many(1, record{flow: "log", status: 429}), arrivals: 1},
		"lost":                    {records: many(1, record{flow: "log", err: http.ErrServerClosed})},
	} {
		if wrong := audit(c.records, func(string) int { return c.arrivals }, c.outage, time.Time{}); c.sound != (wrong == nil) {
			t.Errorf("%s: the audit says %q", name, wrong)
		}
	}
}

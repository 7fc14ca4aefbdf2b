package config

import (
	"math"
	"net/http"
	"slices"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/policy/match"
)

// covers reports whether m matches every request that other does. Where it cannot tell, it says no.
func (m *Match) covers(other *Match) bool {
	for name, values := range m.Headers {
		if narrow, ok := other.Headers[name]; !ok || !allCovered(values, narrow, match.Glob) {
			return false
		}
	}
	return len(m.Except) == 0 &&
		allCovered(m.Methods, other.Methods, methodCovers) &&
		allCovered(m.Hosts, other.Hosts, match.Glob) && allCovered(m.Models, other.Models, match.Glob) &&
		(slices.Contains(m.Paths, "/*") || allCovered(m.Paths, other.Paths, match.PathCovers))
}

// allCovered reports whether each of narrow is covered by one of wide. An empty list stands for everything.
func allCovered[S ~string](wide, narrow []S, covers func(a, b string) bool) bool {
	if len(wide) == 0 || len(narrow) == 0 || len(wide)*len(narrow) > maxCompared*maxCompared {
		return len(wide) == 0
	}
	return !slices.ContainsFunc(narrow, func(b S) bool {
		return !slices.ContainsFunc(wide, func(a S) bool { return covers(string(a), string(b)) })
	})
}

func methodCovers(a, b string) bool { return a == b || a == http.MethodGet && b == http.MethodHead }

// overlaps reports whether some request matches both. Where it cannot tell, it says no.
func (m *Match) overlaps(other *Match) bool {
	for name, values := range m.Headers {
		if !anyShared(values, other.Headers[name], match.Glob) {
			return false
		}
	}
	return !m.excepts(other) && !other.excepts(m) && anyShared(m.Methods, other.Methods, methodCovers) &&
		anyShared(m.Hosts, other.Hosts, match.Glob) && anyShared(m.Models, other.Models, match.Glob) &&
		anyShared(m.Paths, other.Paths, match.PathsOverlap)
}

// excepts reports whether one of m's exceptions takes everything that other would match without its own.
func (m *Match) excepts(other *Match) bool {
	bare := *other
	bare.Except = nil
	return slices.ContainsFunc(m.Except, func(e Match) bool { return e.covers(&bare) })
}

func anyShared[S ~string](some, others []S, covers func(a, b string) bool) bool {
	if len(some) == 0 || len(others) == 0 || len(some)*len(others) > maxCompared*maxCompared {
		return len(some) == 0 || len(others) == 0
	}
	return slices.ContainsFunc(some, func(a S) bool {
		return slices.ContainsFunc(others, func(b S) bool { return covers(string(a), string(b)) || covers(string(b), string(a)) })
	})
}

// outdoes reports whether loose would never refuse what tight admits. Where it cannot tell, it says no.
func outdoes(tight, loose algorithm.Spec) bool {
	if tight.Unit != loose.Unit || tight.Kind == algorithm.Concurrent || loose.Kind == algorithm.Concurrent || isQueue(tight) || isQueue(loose) {
		return false
	}
	t, _ := tight.Compile()
	l, _ := loose.Compile()
	isBucket := func(p algorithm.Params) bool { return p.Kind == algorithm.TokenBucket || p.Kind == algorithm.GCRA }
	periods := float64(l.Period) / float64(t.Period)
	switch {
	case isBucket(t) && isBucket(l):
		return t.Capacity <= l.Capacity && float64(t.N)*periods <= float64(l.N)
	case l.Kind == algorithm.SlidingCounter: // its estimate can reach what two windows admitted
		periods *= 2
	}
	sameCalendar := t.Location == l.Location && tight.RenewsOnBillingDay == loose.RenewsOnBillingDay
	// The most that tight admits in one of loose's periods.
	most := float64(t.N) * (math.Ceil(periods) + 1)
	switch {
	case isBucket(t):
		most = float64(t.Capacity) + float64(t.N)*periods
	case t.Kind == algorithm.SlidingLog:
		most = float64(t.N) * math.Ceil(periods)
	case t.Kind == algorithm.FixedWindow && l.Kind == algorithm.FixedWindow && sameCalendar && (l.Period%t.Period == 0 || t.Period%l.Period == 0):
		most = float64(t.N) * math.Ceil(periods)
	}
	return most <= float64(min(l.N, l.Capacity))
}

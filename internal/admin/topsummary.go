package admin

import (
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/observe"
)

const (
	summarySets = 256
	slotsPerSet = 8
	// maxName bounds the bytes kept of a client's id or plan.
	maxName = 256
)

// A summary counts the most frequent clients in a fixed amount of memory, at the
// price of counts that may be too low.
//
// It is a Misra-Gries summary, split by hash into small sets that each have a
// lock. A client with more than 1/(slotsPerSet+1) of its set's requests is always
// held, and its count falls short by at most that share. A flood of one-time
// clients therefore displaces only clients that are nearly as quiet.
type summary [summarySets]summarySet

type summarySet struct {
	mu     sync.Mutex
	hashes [slotsPerSet]uint64
	// A slot is free when its weight is 0.
	weights [slotsPerSet]int64
	clients [slotsPerSet]Client
}

// add counts a request of the client with this hash.
func (s *summary) add(hash uint64, r *observe.Record) {
	set := &s[hash%summarySets]
	set.mu.Lock()
	defer set.mu.Unlock()
	slot, found := set.findSlotLocked(hash, r)
	if found {
		set.weights[slot]++
		set.clients[slot].count(r)
	}
}

// findSlotLocked returns the client's slot, or gives it a free one. If there is
// none, every client in the set loses weight instead.
func (s *summarySet) findSlotLocked(hash uint64, r *observe.Record) (slot int, found bool) {
	slot = slices.Index(s.hashes[:], hash)
	if slot >= 0 {
		return slot, true
	}
	slot = slices.Index(s.weights[:], 0)
	if slot >= 0 {
		s.hashes[slot] = hash
		s.clients[slot] = Client{Client: clip(r.Caller()), Anonymous: r.Client == ""}
		return slot, true
	}
	for i := range s.weights {
		s.weights[i]--
	}
	return 0, false
}

func (s *summary) clear() {
	for i := range s {
		set := &s[i]
		set.mu.Lock()
		clear(set.hashes[:])
		clear(set.weights[:])
		clear(set.clients[:])
		set.mu.Unlock()
	}
}

// each calls visit with a copy of each client. visit must not use the summary.
func (s *summary) each(visit func(hash uint64, c Client)) {
	for i := range s {
		set := &s[i]
		set.mu.Lock()
		for slot, c := range set.clients {
			if c.Requests > 0 {
				c.Causes = slices.Clone(c.Causes)
				visit(set.hashes[slot], c)
			}
		}
		set.mu.Unlock()
	}
}

// clip copies a name, which may be part of a large header or token.
func clip(name string) string {
	if len(name) > maxName {
		return strings.ToValidUTF8(name[:maxName], "") + "…"
	}
	return strings.Clone(name)
}

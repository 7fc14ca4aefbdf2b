package admin

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice"
)

const (
	topMinutes = 5
	topSets    = 256
	topWays    = 8
	// maxName bounds the bytes kept of a client's id or plan.
	maxName = 256
)

// A Client is one row of GET /v1/top. Its counts are never too high.
type Client struct {
	Client   string `json:"client"`
	Plan     string `json:"plan,omitempty"`
	Requests int64  `json:"requests"`
	Refused  int64  `json:"refused"`
	// Rule and Limit refused the client last.
	Rule  string `json:"rule,omitempty"`
	Limit string `json:"limit,omitempty"`
}

// topClients finds the busiest and the most refused clients of the last few
// minutes in a fixed amount of memory. Refusals have a summary of their own, so
// that a quiet client being refused shows among many busy ones that are not.
type topClients struct {
	seed    maphash.Seed
	current atomic.Uint32
	minutes [topMinutes]struct{ all, refused summary }
}

// A summary is a Misra-Gries summary split by hash into small sets, each with a
// lock. A client with more than 1/(topWays+1) of its set's requests is always
// held, and its count falls short by at most that share. A flood of one-time
// clients therefore displaces only clients that are nearly as quiet.
type summary [topSets]topSet

type topSet struct {
	mu     sync.Mutex
	hashes [topWays]uint64
	// A slot is free when its weight is 0.
	weights [topWays]int64
	clients [topWays]Client
}

func newTopClients() *topClients { return &topClients{seed: maphash.MakeSeed()} }

func (t *topClients) record(e sluice.RequestEvent) {
	if e.Client == "" {
		return
	}
	hash := maphash.String(t.seed, e.Client)
	minute := &t.minutes[t.current.Load()]
	refused := e.Outcome == sluice.EventRefused || e.Outcome == sluice.EventUnavailable
	minute.all[hash%topSets].add(hash, &e, refused)
	if refused {
		minute.refused[hash%topSets].add(hash, &e, refused)
	}
}

func (s *topSet) add(hash uint64, e *sluice.RequestEvent, refused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.hashes[:], hash)
	if i < 0 {
		if i = slices.Index(s.weights[:], 0); i < 0 {
			for j := range s.weights {
				s.weights[j]--
			}
			return
		}
		s.hashes[i], s.clients[i] = hash, Client{Client: clip(e.Client)}
	}
	s.weights[i]++
	c := &s.clients[i]
	c.Requests++
	if c.Plan != e.Plan {
		c.Plan = clip(e.Plan)
	}
	if refused {
		c.Refused++
		c.Rule, c.Limit = e.Rule, e.Limit
	}
}

// clip copies a name, which may be part of a large header or token.
func clip(name string) string {
	if len(name) > maxName {
		return strings.ToValidUTF8(name[:maxName], "") + "…"
	}
	return strings.Clone(name)
}

// nextMinute forgets the oldest minute. Only one goroutine may call it.
func (t *topClients) nextMinute() {
	next := (t.current.Load() + 1) % topMinutes
	for i := range topSets {
		t.minutes[next].all[i].clear()
		t.minutes[next].refused[i].clear()
	}
	t.current.Store(next)
}

func (s *topSet) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.hashes[:])
	clear(s.weights[:])
	clear(s.clients[:])
}

func (s *topSet) snapshot() ([topWays]uint64, [topWays]Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hashes, s.clients
}

// merge adds up one set over the minutes, oldest first.
func (t *topClients) merge(set uint64) map[uint64]Client {
	totals := make(map[uint64]Client)
	current := t.current.Load()
	for age := range uint32(topMinutes) {
		minute := &t.minutes[(current+1+age)%topMinutes]
		// Both summaries may hold a client, and each has a lower bound.
		seen := make(map[uint64]Client, 2*topWays)
		for _, s := range []*topSet{&minute.all[set], &minute.refused[set]} {
			hashes, clients := s.snapshot()
			for i, c := range clients {
				if c.Requests > 0 {
					other := seen[hashes[i]]
					c.Requests, c.Refused = max(c.Requests, other.Requests), max(c.Refused, other.Refused)
					seen[hashes[i]] = c
				}
			}
		}
		for hash, c := range seen {
			before := totals[hash]
			c.Requests += before.Requests
			c.Refused += before.Refused
			if c.Rule == "" {
				c.Rule, c.Limit = before.Rule, before.Limit
			}
			totals[hash] = c
		}
	}
	return totals
}

// planOf returns the plan that a client had when it was last seen, or "".
func (t *topClients) planOf(client string) string {
	hash := maphash.String(t.seed, client)
	return t.merge(hash % topSets)[hash].Plan
}

// Top is the reply to GET /v1/top.
type Top struct {
	Busiest     []Client `json:"busiest"`
	MostRefused []Client `json:"most_refused"`
}

func (t *topClients) top(n int) Top {
	top := Top{Busiest: []Client{}, MostRefused: []Client{}}
	for set := range uint64(topSets) {
		for _, c := range t.merge(set) {
			top.Busiest = append(top.Busiest, c)
			if c.Refused > 0 {
				top.MostRefused = append(top.MostRefused, c)
			}
		}
	}
	first := func(clients []Client, count func(Client) int64) []Client {
		slices.SortFunc(clients, func(a, b Client) int {
			return cmp.Or(cmp.Compare(count(b), count(a)), cmp.Compare(a.Client, b.Client))
		})
		return clients[:min(n, len(clients))]
	}
	top.Busiest = first(top.Busiest, func(c Client) int64 { return c.Requests })
	top.MostRefused = first(top.MostRefused, func(c Client) int64 { return c.Refused })
	return top
}

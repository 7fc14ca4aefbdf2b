package admin

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/observe"
)

const topMinutes = 5

// Top is the reply to GET /v1/top.
type Top struct {
	// Since is when the counts begin, in Unix seconds: four to five minutes ago, or at the start.
	Since       int64    `json:"since"`
	Busiest     []Client `json:"busiest"`
	MostRefused []Client `json:"most_refused"`
	// WouldRefuse are the clients that shadow rules would have refused most.
	WouldRefuse []Client `json:"would_refuse"`
}

// topClients finds the busiest and the most refused clients of the last few
// minutes in a fixed amount of memory.
type topClients struct {
	seed    maphash.Seed
	minutes [topMinutes]topMinute
	current atomic.Uint32 // an index of minutes
}

// A topMinute has a summary for each list, so that a quiet client that is
// refused shows among many busy ones that are not.
type topMinute struct {
	began       atomic.Int64 // Unix seconds
	all         summary
	refused     summary
	wouldRefuse summary
}

func newTopClients() *topClients {
	t := &topClients{seed: maphash.MakeSeed()}
	for i := range t.minutes {
		t.minutes[i].began.Store(time.Now().Unix())
	}
	return t
}

func (t *topClients) record(r *observe.Record) {
	if r.Caller() == "" {
		return
	}
	hash := maphash.String(t.seed, r.Caller())
	if r.Client == "" {
		hash = ^hash // an address is not the client whose id reads the same
	}

	minute := &t.minutes[t.current.Load()]
	minute.all.add(hash, r)
	if r.Outcome == observe.Refused || r.Outcome == observe.Unavailable {
		minute.refused.add(hash, r)
	}
	if slices.ContainsFunc(r.Verdicts, isShadowRefusal) {
		minute.wouldRefuse.add(hash, r)
	}
}

func isShadowRefusal(v observe.Verdict) bool { return v.Outcome == observe.ShadowRefused }

// nextMinute forgets the oldest minute. Only one goroutine may call it.
func (t *topClients) nextMinute() {
	next := (t.current.Load() + 1) % topMinutes
	minute := &t.minutes[next]
	for _, s := range minute.summaries() {
		s.clear()
	}
	minute.began.Store(time.Now().Unix())
	t.current.Store(next)
}

func (m *topMinute) summaries() []*summary {
	return []*summary{&m.all, &m.wouldRefuse, &m.refused}
}

// top returns the first n clients of each list.
func (t *topClients) top(n int) Top {
	oldest := (t.current.Load() + 1) % topMinutes
	totals := tally{}
	for i := range uint32(topMinutes) {
		minute := &t.minutes[(oldest+i)%topMinutes]
		for hash, c := range minute.clients() {
			totals.of(hash).merge(*c, sum)
		}
	}
	for _, c := range totals {
		c.sumCauses()
	}
	return Top{
		Since:       t.minutes[oldest].began.Load(),
		Busiest:     totals.first(n, func(c *Client) int64 { return c.Requests }),
		MostRefused: totals.first(n, func(c *Client) int64 { return c.Refused }),
		WouldRefuse: totals.first(n, func(c *Client) int64 { return c.WouldRefuse }),
	}
}

// clients returns the clients of one minute. Several summaries may hold a client.
// None counts too much, so the larger count is the better one.
func (m *topMinute) clients() tally {
	clients := tally{}
	for _, s := range m.summaries() {
		s.each(func(hash uint64, c Client) { clients.of(hash).merge(c, larger) })
	}
	return clients
}

func sum(a, b int64) int64    { return a + b }
func larger(a, b int64) int64 { return max(a, b) }

// A tally holds clients by their hash.
type tally map[uint64]*Client

// of finds a client, or adds it.
func (t tally) of(hash uint64) *Client {
	if t[hash] == nil {
		t[hash] = new(Client)
	}
	return t[hash]
}

// first returns up to n clients whose count is above zero, highest first.
func (t tally) first(n int, count func(*Client) int64) []Client {
	var counted []*Client
	for _, c := range t {
		if count(c) > 0 {
			counted = append(counted, c)
		}
	}
	slices.SortFunc(counted, func(a, b *Client) int {
		return cmp.Or(cmp.Compare(count(b), count(a)), cmp.Compare(a.Client, b.Client))
	})
	first := make([]Client, min(n, len(counted)))
	for i := range first {
		first[i] = *counted[i]
	}
	return first
}

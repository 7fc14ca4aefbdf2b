package redisstore

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

func takeSlots(t *testing.T, s *Store, slots *store.Limit, key string, count int) (taken []store.Entry) {
	t.Helper()
	for range count {
		entries := []store.Entry{one(slots, key)}
		assert.NoError(t, s.remote.Apply(t.Context(), store.Take, 0, entries))
		taken = append(taken, entries[0])
	}
	return taken
}

func releaseSlots(t *testing.T, s *Store, taken []store.Entry) {
	t.Helper()
	for _, e := range taken {
		e.Cost, e.Need = -1, 0
		redistest.Await(t, "the release to run", func() bool {
			return s.remote.Apply(t.Context(), store.Adjust, 0, []store.Entry{e}) == nil
		})
	}
}

func TestSlotsInUseAreRestoredWhenRedisRestartsEmpty(t *testing.T) {
	t.Parallel()
	slots := yearly(t, algorithm.Concurrent, 10)
	for name, connect := range map[string]func(*redistest.Server) *Store{
		"from a URL": func(server *redistest.Server) *Store { return open(t, server.URL()) },
		"the user's own": func(server *redistest.Server) *Store {
			return assert.Must(New(server.Client(), WithTimeout(time.Minute), WithLease(3*time.Second), (&witness{}).option()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t)
			s := connect(server)
			defer s.Close()
			taken := takeSlots(t, s, slots, "alice", 7)
			releaseSlots(t, s, taken[:1])
			server.Restart()
			audit := open(t, server.URL())
			redistest.Await(t, "the six slots to be taken again", func() bool { return left(t, audit, slots, "alice") == 4 })
			releaseSlots(t, s, taken[1:])
			redistest.Await(t, "the slots to be free", func() bool { return left(t, audit, slots, "alice") == 10 })
		})
	}
}

func TestRenewalDoesNotUndoAReset(t *testing.T) {
	t.Parallel()
	server, slots := redistest.Start(t), yearly(t, algorithm.Concurrent, 10)
	s, other := open(t, server.URL()), open(t, server.URL())
	reset := func(s *Store, key string) {
		assert.NoError(t, s.remote.Apply(t.Context(), store.Reset, 0, []store.Entry{{Limit: slots, Key: key}}))
	}
	renewAll := func() { assert.Equal(t, "renewed", s.remote.renew(s.remote.leases.ids(false)), true) }

	takeSlots(t, s, slots, "alice", 2)
	reset(other, "alice")
	renewAll()
	assert.Equal(t, "free after a reset elsewhere", left(t, s, slots, "alice"), 10)

	takeSlots(t, s, slots, "bob", 2)
	reset(s, "bob")
	s.remote.leases.suspectLost()
	renewAll()
	assert.Equal(t, "free after a reset here and a lost connection", left(t, s, slots, "bob"), 10)
}

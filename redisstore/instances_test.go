package redisstore

import (
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

// firstACL is what the first release told operators to grant.
const firstACL = "~sluice:* +eval +evalsha +time +mget +exists +set +setrange +getrange +del +pexpireat +zadd +zrem " +
	"+zmscore +zrange +zrangebyscore +select +cluster|slots +asking +command"

func awaitInstances(t *testing.T, lim *sluice.Limiter, want int) {
	t.Helper()
	redistest.Await(t, "the count of instances", func() bool { return (*engine.Limiter)(lim).Instances() == want })
}

func TestInstancesAreCountedThroughRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	rules := append([]string{"on", ">secret"}, strings.Fields(firstACL)...)
	assert.NoError(t, server.Client().ACLSetUser(t.Context(), "sluice", rules...).Err())
	auto := func(s *Store) *sluice.Limiter { return limiter(t, s, "api", perYear(90), sluice.WithAutoInstances()) }

	watched := openRelayed(t, redistest.StartRelay(t, server.Addr))
	lim := auto(watched.Store)
	auto(watched.Store) // a second limiter is no second instance
	auto(open(t, server.URL(), WithPrefix("other")))
	restricted := open(t, "redis://sluice:secret@"+server.Addr)
	auto(restricted)
	auto(open(t, server.URL()))
	awaitInstances(t, lim, 3)

	watched.cutOff(t)
	assert.NoError(t, restricted.Close())
	assert.Equal(t, "admitted in an outage", spendAll(t, lim, "key"), 30)
	watched.relay.Refuse(false)
	awaitInstances(t, lim, 2)
}

func TestACountFallsOnlyOnceItHasStayedLow(t *testing.T) {
	var counts recentCounts
	for i, c := range []struct{ alive, want int }{{3, 3}, {1, 3}, {2, 3}, {2, 3}, {2, 3}, {2, 2}, {4, 4}} {
		if got := counts.add(c.alive); got != c.want {
			t.Errorf("heartbeat %d: got %d, want %d", i, got, c.want)
		}
	}
}

package redisstore

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

func TestAProbeSaysWhatIsWrongWithoutTraffic(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	backend := engine.BackendOf(open(t, server.URL(), WithTimeout(time.Minute)))
	for _, step := range []struct {
		command []any
		want    store.Health
	}{
		{[]any{"config", "set", "maxmemory", "1"}, store.OutOfMemory},
		{[]any{"config", "set", "maxmemory", "0"}, store.Well},
		{[]any{"config", "set", "min-replicas-to-write", "1"}, store.Refusing},
		{[]any{"config", "set", "min-replicas-to-write", "0"}, store.Well},
	} {
		assert.NoError(t, server.Client().Do(t.Context(), step.command...).Err())
		assert.Equal(t, "health", backend.Probe(t.Context()), step.want)
	}
	assert.Equal(t, "keys left behind", server.Client().DBSize(t.Context()).Val(), 0)
	server.Kill()
	assert.Equal(t, "health", backend.Probe(t.Context()), store.Unreachable)
}

func TestAProbeFindsAnyPrimaryOfAClusterDown(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	backend := engine.BackendOf(open(t, cluster.URL(), WithTimeout(time.Minute)))
	assert.Equal(t, "health", backend.Probe(t.Context()), store.Well)
	cluster.Nodes[0].Kill() // the probe's own key is on the last
	assert.Equal(t, "well", backend.Probe(t.Context()) == store.Well, false)
}

package redistest

import (
	"net"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
)

const slots = 16384

// Cluster is a Redis Cluster of three primaries, each with a third of the
// slots, in order.
type Cluster struct {
	Nodes []*Server
}

// StartCluster runs a Cluster and waits until every node serves.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	const size = 3
	ctx := t.Context()
	c := &Cluster{}
	for i := range size {
		node := Start(t, "--cluster-enabled", "yes")
		assert.NoError(t, node.client.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		assert.NoError(t, node.client.ClusterAddSlotsRange(ctx, i*slots/size, (i+1)*slots/size-1).Err())
		for _, other := range c.Nodes {
			host, port, _ := net.SplitHostPort(other.Addr)
			assert.NoError(t, node.client.ClusterMeet(ctx, host, port).Err())
		}
		c.Nodes = append(c.Nodes, node)
	}
	for _, node := range c.Nodes {
		Await(t, "the Cluster to form", func() bool {
			return strings.Contains(node.client.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
	return c
}

// URL is the Cluster's address as a store URL.
func (c *Cluster) URL() string {
	var addrs []string
	for _, node := range c.Nodes {
		addrs = append(addrs, node.Addr)
	}
	return "redis+cluster://" + strings.Join(addrs, ",")
}

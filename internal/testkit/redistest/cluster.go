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

	t testing.TB
}

// StartCluster runs a Cluster and waits until every node serves.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	const size = 3
	ctx := t.Context()
	c := &Cluster{t: t}
	for i := range size {
		node := startNode(t)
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

func startNode(t testing.TB) *Server {
	t.Helper()
	return Start(t, "--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0")
}

func (s *Server) nodeID() string {
	s.t.Helper()
	id, err := s.client.Do(s.t.Context(), "cluster", "myid").Text()
	assert.NoError(s.t, err)
	return id
}

// StartReplica adds a replica of a primary, and waits until it is in step and
// every node knows of it. It is not added to Nodes.
func (c *Cluster) StartReplica(primary *Server) *Server {
	t, ctx := c.t, c.t.Context()
	t.Helper()
	replica := startNode(t)
	for _, node := range c.Nodes {
		host, port, _ := net.SplitHostPort(node.Addr)
		assert.NoError(t, replica.client.ClusterMeet(ctx, host, port).Err())
	}
	Await(t, "the replica to meet its primary", func() bool {
		return replica.client.ClusterReplicate(ctx, primary.nodeID()).Err() == nil
	})
	Await(t, "the replica to be in step", func() bool {
		return strings.Contains(replica.client.Info(ctx, "replication").Val(), "master_link_status:up")
	})
	for _, node := range c.Nodes {
		Await(t, "the nodes to know of the replica", func() bool {
			return strings.Contains(node.client.ClusterNodes(ctx).Val(), "slave "+primary.nodeID())
		})
	}
	return replica
}

// MoveSlot moves a slot to another primary, as a resharding does. It calls pause
// between the steps, and after each key.
func (c *Cluster) MoveSlot(slot int, from, to *Server, pause func()) {
	t, ctx := c.t, c.t.Context()
	t.Helper()
	assert.NoError(t, to.client.Do(ctx, "cluster", "setslot", slot, "importing", from.nodeID()).Err())
	assert.NoError(t, from.client.Do(ctx, "cluster", "setslot", slot, "migrating", to.nodeID()).Err())
	pause()
	host, port, _ := net.SplitHostPort(to.Addr)
	for {
		keys, err := from.client.ClusterGetKeysInSlot(ctx, slot, 1).Result()
		assert.NoError(t, err)
		if len(keys) == 0 {
			break
		}
		assert.NoError(t, from.client.Migrate(ctx, host, port, keys[0], 0, longestWait).Err())
		pause()
	}
	for _, node := range append([]*Server{to, from}, c.Nodes...) {
		assert.NoError(t, node.client.Do(ctx, "cluster", "setslot", slot, "node", to.nodeID()).Err())
	}
}

//go:build linux

package soak

import (
	"net"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// replicationLag is the most that a replica on loopback is taken to be behind.
const replicationLag = 200 * time.Millisecond

// slowNode has a node answer after up to a quarter of the timeout.
func (f *fleet) slowNode() { f.stutter(10, f.timeout/4, 20*time.Millisecond) }

// stallNode has a node miss the timeout again and again, and answer in between.
func (f *fleet) stallNode() { f.stutter(4, f.timeout*6/5, f.timeout*4/5) }

func (f *fleet) stutter(times int, frozen, running time.Duration) {
	node := f.nodeOfClients()
	for range times {
		node.Freeze()
		time.Sleep(frozen)
		node.Thaw()
		time.Sleep(running)
	}
	f.awaitRecovery()
}

// promoteReplica kills the node of this round's clients, and has a replica take its place.
func (f *fleet) promoteReplica() {
	primary := f.nodeOfClients()
	replica := f.addReplica(primary)
	primaryID := f.nodeID(primary)

	primary.Kill()
	f.failedOver = time.Now()
	f.awaitOutage()
	f.command(replica, "cluster", "failover", "takeover")
	f.cluster.Nodes[slices.Index(f.cluster.Nodes, primary)] = replica
	f.awaitRecovery()
	for _, node := range f.cluster.Nodes {
		f.command(node, "cluster", "forget", primaryID)
	}
}

func (f *fleet) addReplica(primary *redistest.Server) *redistest.Server {
	ctx := f.t.Context()
	replica := redistest.Start(f.t, "--cluster-enabled", "yes")
	f.command(primary, "config", "set", "repl-diskless-sync-delay", "0")
	for _, node := range f.cluster.Nodes {
		host, port, _ := net.SplitHostPort(node.Addr)
		f.command(replica, "cluster", "meet", host, port)
	}
	primaryID := f.nodeID(primary)
	testprog.Eventually(f.t, "the replica to find its primary", func() bool {
		return replica.Client().ClusterReplicate(ctx, primaryID).Err() == nil
	})
	testprog.Eventually(f.t, "the replica to catch up", func() bool {
		return strings.Contains(replica.Client().Info(ctx, "replication").Val(), "master_link_status:up")
	})
	return replica
}

// moveSlot moves the slot of this round's clients to another node, key by key,
// so that for a while each node has some of them.
func (f *fleet) moveSlot() {
	ctx := f.t.Context()
	from := f.nodeOfClients()
	to := f.cluster.Nodes[(slices.Index(f.cluster.Nodes, from)+1)%len(f.cluster.Nodes)]
	slot := int(assert.Must(from.Client().ClusterKeySlot(ctx, f.newStreamKey(from)).Result()))
	host, port, _ := net.SplitHostPort(to.Addr)

	f.command(to, "cluster", "setslot", slot, "importing", f.nodeID(from))
	f.command(from, "cluster", "setslot", slot, "migrating", f.nodeID(to))
	for {
		keys := assert.Must(from.Client().ClusterGetKeysInSlot(ctx, slot, 1).Result())
		if len(keys) == 0 {
			break
		}
		f.command(from, "migrate", host, port, keys[0], 0, patience.Milliseconds())
		time.Sleep(byForm(10*time.Millisecond, 200*time.Millisecond))
	}
	for _, node := range append([]*redistest.Server{to, from}, f.cluster.Nodes...) {
		f.command(node, "cluster", "setslot", slot, "node", f.nodeID(to))
	}
}

func (f *fleet) nodeID(node *redistest.Server) string {
	return assert.Must(node.Client().ClusterMyID(f.t.Context()).Result())
}

func (f *fleet) command(node *redistest.Server, args ...any) {
	f.t.Helper()
	assert.NoError(f.t, node.Client().Do(f.t.Context(), args...).Err())
}

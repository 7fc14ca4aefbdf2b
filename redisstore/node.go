package redisstore

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// A node stands for one Redis server. It has a queue, a link and a breaker of its
// own, so that a Cluster node that hangs does not delay calls to the others.
type node struct {
	*remote
	addr    string // of a Cluster node, or empty
	link    link
	breaker breaker
	queue   queue

	// sentScripts has each *redisscript.Script whose source the server has been sent.
	sentScripts sync.Map
	// runsCrossSlot is true once the server has shown that it allows such runs.
	runsCrossSlot atomic.Bool
}

// A link carries runs of the script to a server, and their replies back.
type link interface {
	// connected reports whether send can go ahead without connect.
	connected() bool
	// connect opens a connection, unless there is one.
	connect(ctx context.Context) error
	// disconnect makes the next connect open a new connection. Replies that are
	// still awaited on the old one are delivered.
	disconnect()
	// send starts the runs, and does not wait for their replies. Once each run has
	// a reply or an error, it calls done.
	send(runs []*run, done func())
	// maxInFlight is how many sends may be under way at once, or 0 for any number.
	maxInFlight() int
}

// newNode makes the node of the server that client talks to. addr is its address
// in a Cluster, if it is one of a Cluster's nodes.
func (r *remote) newNode(addr string, client redis.UniversalClient) *node {
	n := &node{remote: r, addr: addr}
	if server, isOneServer := client.(*redis.Client); isOneServer && r.ownsClient {
		n.link = newPipelineLink(r, server.Options(), n.connectionLost)
	} else {
		n.link = &poolLink{remote: r}
	}
	n.queue.init(r.maxCalls, r.linger, n.link.maxInFlight())
	return n
}

// nodeFor is the node that has the key, as far as this process knows. If that is
// out of date, the node redirects the call.
func (r *remote) nodeFor(key string) *node {
	if !r.slotsKnown.Load() {
		return r.defaultNode
	}
	primary, err := r.cluster.MasterForKey(r.running, key)
	if err != nil {
		return r.defaultNode
	}
	n, isNew := r.clusterNode(primary)
	if isNew && r.ownsClient {
		// If the node is down, the calls that go there will find out.
		r.spawn(func() { _ = n.prepare(r.running) })
	}
	return n
}

// clusterNode finds or starts the node of one of the Cluster's primaries.
func (r *remote) clusterNode(primary *redis.Client) (n *node, isNew bool) {
	addr := primary.Options().Addr
	if found, ok := r.clusterNodes.Load(addr); ok {
		return found.(*node), false
	}
	found, existed := r.clusterNodes.LoadOrStore(addr, r.newNode(addr, primary))
	n = found.(*node)
	if !existed {
		n.start()
	}
	return n, !existed
}

// prepare does before the first call what that call would otherwise wait for.
func (n *node) prepare(ctx context.Context) error {
	if err := n.link.connect(ctx); err != nil {
		return err
	}
	if n.crossSlot && n.addr != "" {
		n.checkCrossSlot(ctx)
	}
	return nil
}

// connectionLost allows for a server that has restarted empty, or been replaced.
func (n *node) connectionLost() {
	n.sentScripts.Clear()
	n.leases.suspectLost()
}

// failed tells the breaker of a request that got no decision. An error that
// the server itself gave, such as being full or read-only, would come again.
func (n *node) failed(req *request, err error) {
	if isSlotSplit(err) || n.running.Err() != nil {
		return
	}
	if n.breaker.failed(req.began, err, isFromServer(err)) {
		n.startProbing(req.Key(), err)
	}
}

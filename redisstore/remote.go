package redisstore

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/redisscript"
)

// remote is the store.Store behind a Store.
type remote struct {
	settings
	client         redis.UniversalClient
	cluster        *redis.ClusterClient // the client, if it is one
	ownsClient     bool
	honorsDeadline bool // the client gives up at a context's deadline

	scripts  redisscript.Scripts
	requests sync.Pool
	refusals *refusalCache
	leases   leases

	defaultNode  *node       // the only server, or a Cluster whose slots are not known yet
	clusterNodes sync.Map    // address of a Cluster node -> *node
	slotsKnown   atomic.Bool // finding a key's node does not block

	clockOffset      atomic.Int64 // Redis's clock minus ours, in microseconds
	unreadableLogged atomic.Int64 // when an unreadable key was last logged, in Unix seconds

	running    context.Context // ends at Close
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	mu           sync.Mutex // orders spawn and Close, and guards openBreakers
	openBreakers int
}

func newStore(client redis.UniversalClient, settings settings) *Store {
	r := &remote{settings: settings, client: client, refusals: newRefusalCache()}
	switch client := client.(type) {
	case *redis.ClusterClient:
		r.cluster = client
		r.honorsDeadline = client.Options().ContextTimeoutEnabled
	case *redis.Client:
		r.honorsDeadline = client.Options().ContextTimeoutEnabled
	}
	r.running, r.stop = context.WithCancel(context.Background())
	r.requests.New = func() any { return newRequest(&r.settings) }
	r.defaultNode = newNode(r, "")
	r.defaultNode.start()
	r.spawn(r.renewLeases)
	return &Store{handle: engine.NewBackend(r, nil), remote: r}
}

// spawn runs work in a goroutine that Close waits for, unless r is closed.
func (r *remote) spawn(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running.Err() == nil {
		r.goroutines.Go(work)
	}
}

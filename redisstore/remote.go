package redisstore

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/redisscript"
)

// remote is the store.Store behind a Store.
type remote struct {
	settings
	client  redis.UniversalClient
	cluster *redis.ClusterClient // the client, if it is one

	deadlines deadlines
	scripts   redisscript.Scripts
	requests  sync.Pool // of *request
	runs      sync.Pool // of *run
	buffers   sync.Pool // of *[]byte
	refusals  *refusalCache
	leases    *leases

	defaultNode  *node       // the only server; on a Cluster, for calls whose node is not known
	clusterNodes sync.Map    // address of a Cluster node -> *node
	slotsKnown   atomic.Bool // finding a key's node does not block

	clockOffset     atomic.Int64 // Redis's clock minus ours, in microseconds
	badAnswerLogged atomic.Int64 // when a bad answer was last logged, in Unix seconds
	warnOfEviction  sync.Once
	warnOfCrossSlot sync.Once

	running    context.Context // ends at Close
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	mu           sync.Mutex // orders spawn and Close, and guards openBreakers
	openBreakers int
}

func newStore(client redis.UniversalClient, settings settings) *Store {
	r := &remote{settings: settings, client: client, refusals: newRefusalCache(), leases: newLeases()}
	r.cluster, _ = client.(*redis.ClusterClient)
	r.deadlines.timeout = r.timeout
	r.deadlines.grain = r.timeout / 50
	r.running, r.stop = context.WithCancel(context.Background())
	r.requests.New = func() any { return newRequest(&r.settings) }
	r.runs.New = func() any { return new(run) }
	r.buffers.New = func() any { return new([]byte) }
	r.defaultNode = r.newNode("", client)
	r.defaultNode.start()
	r.spawn(r.renewLeases)
	return &Store{handle: r.newBackend(), remote: r}
}

// spawn runs work in a goroutine that Close waits for. If r is closed it does
// nothing, and returns false.
func (r *remote) spawn(work func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running.Err() != nil {
		return false
	}
	r.goroutines.Go(work)
	return true
}

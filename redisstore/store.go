// Package redisstore keeps limits in Redis or Valkey, so that any number of
// processes share one exact limit.
//
// [Open] takes a URL, and [New] a go-redis client: a single node, Sentinel or
// Cluster, of Redis 6.2 or later. Give the Store to sluice.WithStore. Limiters
// of one name then share their usage with every process on that server.
//
// One script makes each decision, atomically and on Redis's clock. Calls that
// arrive together share a round trip, and a refusal is remembered for up to a
// second, so that a flood does not reach the server.
//
// An outage of Redis is not an error of Allow. When a call fails or times out,
// its limiter's failure mode decides and the decision is marked as degraded. A
// circuit breaker then keeps calls from waiting, and resumes by itself.
package redisstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/store/redisurl"
)

// Store is a sluice.Store in Redis. It is safe for concurrent use, and one is
// enough for all the limiters of a process.
type Store struct {
	handle
	remote *remote
}

// Open connects to the server that a URL names:
//
//	redis://[USER:PASSWORD@]HOST[:PORT][/DB]
//	unix://[USER:PASSWORD@]/PATH[?db=DB]
//	redis+cluster://[USER:PASSWORD@]HOST:PORT,HOST:PORT
//	redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/NAME[/DB]
//
// Write rediss in place of redis for TLS; the options ca_file, cert_file and
// key_file then name PEM files, and server_name is the name in the servers'
// certificates. The options sentinel_username and sentinel_password log in to the
// Sentinels. On a Cluster, cross_slot=true lets the calls to one node share a run
// of the script, which costs Redis far less.
//
// The Store keeps one pipelined connection to each server, so that a call takes
// one round trip however far away the server is.
//
// A wrong URL, password, permission or certificate is an error, which never
// shows the password. A server that cannot be reached is only logged: the Store
// starts in its failure mode and connects when it can. ctx bounds Open alone.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	settings, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	u, err := redisurl.Parse(url)
	if err != nil {
		return nil, err
	}
	name := redisurl.Redact(url)
	dialing, err := clientOptions(u, settings.connectTimeout())
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", name, err)
	}
	settings.log = settings.log.With("store", name)
	settings.ownsClient = true
	settings.crossSlot = u.CrossSlot
	s := newStore(newClient(u, dialing), settings)
	if u.Topology == redisurl.Sentinel {
		s.remote.followFailovers(u, dialing)
	}
	if err := s.remote.check(ctx, u); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("store %s: %w", name, err)
	}
	return s, nil
}

// New uses a client that the program already has, and does not talk to the
// server yet. Whatever the client's own settings, the Store keeps to its timeout
// and never repeats a call that may have run.
//
// Calls go through the client, with its hooks, on up to eight of its connections
// to each server. A call may have to wait while the client opens one. If a round
// trip takes much of the timeout, prefer [Open].
func New(client redis.UniversalClient, options ...Option) (*Store, error) {
	switch client.(type) {
	case nil:
		return nil, errors.New("the Redis client is nil")
	case *redis.Ring:
		return nil, errors.New("a Ring cannot keep a limit exact, since it moves keys when a shard fails: use a Client or a ClusterClient")
	}
	settings, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	return newStore(client, settings), nil
}

// Close first sends Redis what it missed in an outage, for at most five seconds.
// It then stops the Store's goroutines, and closes the connections that Open made.
// A client given to New stays open. Later calls follow their failure mode, and
// concurrency slots that are still held end with their lease.
func (s *Store) Close() error {
	engine.BackendOf(s).Close()
	r := s.remote
	r.mu.Lock()
	alreadyClosed := r.running.Err() != nil
	r.stop()
	r.mu.Unlock()
	var err error
	if r.ownsClient && !alreadyClosed {
		err = r.client.Close()
	}
	r.goroutines.Wait()
	return err
}

type handle = engine.Handle

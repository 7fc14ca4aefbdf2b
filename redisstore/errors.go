package redisstore

import (
	"context"
	"errors"
	"net"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/redispipe"
)

var (
	errTimeout  = errors.New("no answer from Redis within the store's timeout")
	errClosed   = store.MarkNotRun(errors.New("the Redis store is closed"))
	errBusy     = store.MarkNotRun(errors.New("too many calls are waiting for Redis"))
	errKeyMoved = store.MarkNotRun(errors.New("the key is moving to another node of the Cluster"))
)

// classify turns the error of a command into that of its calls. It is marked as
// not run only where that is certain.
func classify(err error) error {
	switch {
	case errors.Is(err, store.ErrNotRun):
		return err
	case wasNotSent(err), wasTurnedAway(err):
		return store.MarkNotRun(err)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return errTimeout
	}
	return err
}

func wasNotSent(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return true
	}
	return errors.Is(err, redispipe.ErrNotSent) || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted)
}

// wasTurnedAway reports whether the server refused the script, or its first write.
// Redis 6.2 puts the latter's code in the middle of a longer message.
func wasTurnedAway(err error) bool {
	return isFromServer(err) && mentions(err,
		"OOM ", "READONLY ", "NOREPLICAS ", "MISCONF ", "LOADING ", "BUSY ", "MASTERDOWN ",
		"CLUSTERDOWN ", "TRYAGAIN ", "MOVED ", "ASK ", "NOSCRIPT ", "NOAUTH ", "WRONGPASS ",
		"max number of clients", "unknown command")
}

func isFromServer(err error) bool {
	_, fromServer := errors.AsType[redis.Error](err)
	return fromServer
}

// isSlotSplit reports whether a call was refused because its slot is moving, and
// has some of the call's keys on each node.
func isSlotSplit(err error) bool {
	return err != nil && redis.HasErrorPrefix(err, "TRYAGAIN")
}

// isRedirect reports whether a node of a Cluster said that another has the keys.
func isRedirect(err error) bool {
	return err != nil && (redis.HasErrorPrefix(err, "MOVED ") || redis.HasErrorPrefix(err, "ASK "))
}

func isUnknownScript(err error) bool {
	return err != nil && redis.HasErrorPrefix(err, "NOSCRIPT")
}

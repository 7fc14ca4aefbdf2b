package redistest

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestTheRelayDelaysHoldsAndCuts(t *testing.T) {
	ctx := t.Context()
	server := Start(t)
	relay := StartRelay(t, server.Addr)
	client := redis.NewClient(&redis.Options{Addr: relay.Addr, MaxRetries: -1, ReadTimeout: longestWait})
	defer client.Close()
	if err := client.Ping(ctx).Err(); err != nil {
		t.Fatal(err)
	}

	const delay = 50 * time.Millisecond
	relay.SetDelay(delay)
	began := time.Now()
	if err := client.Ping(ctx).Err(); err != nil || time.Since(began) < delay {
		t.Errorf("a delayed ping took %v: %v", time.Since(began), err)
	}

	relay.HoldReplies()
	result := make(chan error)
	go func() { result <- client.Incr(ctx, "count").Err() }()
	Await(t, "the command to run", func() bool { return server.Client().Get(ctx, "count").Val() == "1" })
	relay.Cut()
	if err := <-result; err == nil {
		t.Error("a reply came through, though it was held and then cut off")
	}

	relay.Resume()
	relay.Refuse(true)
	if err := client.Ping(ctx).Err(); err == nil {
		t.Error("a connection was not refused")
	}
	relay.Refuse(false)
	if err := client.Ping(ctx).Err(); err != nil {
		t.Error(err)
	}
}

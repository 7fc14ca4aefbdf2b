package sluice_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice"
)

func Example() {
	lim, err := sluice.New("api", sluice.PerMinute(2), sluice.PerDay(10_000))
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, err := lim.Allow(context.Background(), "alice")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Outcome, d.Remaining, d.RetryAfter.Round(30*time.Second))
	}
	// Output:
	// allowed 1 0s
	// allowed 0 0s
	// refused 0 30s
}

func ExampleAllowAll() {
	ctx := context.Background()
	user, _ := sluice.New("user", sluice.PerHour(10))
	team, _ := sluice.New("team", sluice.PerHour(5))

	d, _ := sluice.AllowAll(ctx, user.Charge("alice", 4), team.Charge("acme", 4))
	fmt.Println(d.Outcome)
	d, _ = sluice.AllowAll(ctx, user.Charge("bob", 4), team.Charge("acme", 4))
	fmt.Println(d.Outcome)
	d, _ = user.Peek(ctx, "bob")
	fmt.Println("bob still has", d.Remaining)
	// Output:
	// allowed
	// refused
	// bob still has 10
}

func ExampleReserve() {
	ctx := context.Background()
	rows, _ := sluice.New("rows", sluice.Per(1000, 24*time.Hour).Using(sluice.SlidingLog), sluice.Concurrent(4))

	r, err := sluice.Reserve(ctx, rows.Charge("alice", 500)) // the most that the query can return
	if err != nil || !r.Allowed {
		return
	}
	defer func() { _ = r.Cancel(ctx) }() // in case we return early

	_ = r.Settle(ctx, rows.Charge("alice", 120)) // what it did return
	d, _ := rows.Peek(ctx, "alice")
	fmt.Println(d.Remaining)
	// Output: 880
}

func ExampleLimiter_Wait() {
	lim, _ := sluice.New("mail", sluice.PerSecond(100).Using(sluice.LeakyBucket))
	for _, to := range []string{"a@example.com", "b@example.com"} {
		if err := lim.Wait(context.Background(), "smtp"); err != nil {
			log.Fatal(err)
		}
		fmt.Println("sending to", to) // 10 ms apart
	}
	// Output:
	// sending to a@example.com
	// sending to b@example.com
}

func ExampleParseLimit() {
	limit, _ := sluice.ParseLimit("10k per day")
	fmt.Println(limit)
	_, err := sluice.ParseLimit("100/M")
	fmt.Println(err)
	// Output:
	// 10000/d
	// invalid rate "100/M": a capital M could be a minute or a month: write m or month
}

func ExampleObserver() {
	observer := &sluice.Observer{Request: func(e sluice.RequestEvent) {
		if e.Outcome == sluice.EventRefused {
			fmt.Println(e.Client, "is over", e.Rule, e.Limit)
		}
	}}
	lim, _ := sluice.New("api", sluice.PerMinute(1), sluice.WithObserver(observer))
	for range 2 {
		if _, err := lim.Allow(context.Background(), "alice"); err != nil {
			log.Fatal(err)
		}
	}
	// Output: alice is over api 60s
}

//go:build linux

package soak

import (
	"fmt"
	"strings"
	"time"
)

const (
	instances = 3
	// Each rate is so many a second, and divides evenly among the instances.
	rate, burst, slots = 12, 6, 3
	// reserved is each stream's cap, far above what the model says, so that one
	// reservation that is not settled shows. replyTokens is above what it says.
	reserved, replyTokens = 100_000, 50
	// roomy is a limit that is never reached. It is there for its header.
	roomy = 3_000_000
)

// A flow is one kind of traffic, with a path and a rule of its name.
type flow struct {
	name    string
	rule    string // the rule's keys besides its name, match and key
	workers int
	// limit is X-RateLimit-Limit while Redis decides. A gateway that decides
	// alone shows its share.
	limit int
	// most is what the rule may admit in a span of time, where it is split in
	// so many shares. It is nil for a rule that limits no rate.
	most func(span time.Duration, shares int) int
	// endless marks a flow that is never refused.
	endless bool
}

func bucket(size int) func(time.Duration, int) int {
	return func(span time.Duration, shares int) int {
		return max(size/shares, 1) + int(span.Seconds()*float64(rate/shares))
	}
}

// windows is for a limit whose span can touch so many more periods than it covers.
func windows(more int) func(time.Duration, int) int {
	return func(span time.Duration, shares int) int { return (int(span/time.Second) + more) * (rate / shares) }
}

func flows() []flow {
	limits := func(options string) string { return fmt.Sprintf("limits: [{rate: %d/s, %s}]", rate, options) }
	return []flow{
		{name: "bucket", rule: limits(fmt.Sprint("burst: ", burst)), workers: 2, limit: burst, most: bucket(burst)},
		{name: "gcra", rule: limits(fmt.Sprint("algorithm: gcra, burst: ", burst)), workers: 2, limit: burst, most: bucket(burst)},
		{name: "fixed", rule: limits("algorithm: fixed-window"), workers: 2, limit: rate, most: windows(2)},
		{name: "counter", rule: limits("algorithm: sliding-counter"), workers: 2, limit: rate, most: windows(2)},
		// This one meets a second rule, whose key lies in another slot of the Cluster.
		{name: "log", rule: limits("algorithm: sliding-log"), workers: 2, limit: rate, most: windows(1)},
		{name: "closed", rule: "on_failure: closed, " + limits("algorithm: sliding-log"), workers: 2, limit: rate, most: windows(1)},
		{name: "queue", rule: limits("algorithm: leaky-bucket, queue: 3"), workers: 6, limit: rate, most: bucket(1)},
		{name: "held", rule: fmt.Sprintf("limits: [%d/h, {concurrent: %d}]", roomy, slots), workers: 2 * slots, limit: roomy},
		{name: "stream", workers: 4, limit: roomy, endless: true, rule: fmt.Sprintf(
			"limits: [%d/h, {concurrent: 300}, {rate: 3000000000/h, unit: output-tokens, algorithm: sliding-log}]", roomy)},
		// Redis's count of these is compared with what the clients were given.
		{name: "billed", rule: fmt.Sprintf("limits: [{rate: %d/366d, name: quota}]", roomy), workers: 4, limit: roomy, endless: true},
		// Each of these has a new key, so they reach every node.
		{name: "crowd", rule: limits("algorithm: token-bucket"), workers: byForm(2, 16), limit: rate, endless: true},
	}
}

func fleetPolicy(upstream, store string, timeout time.Duration) string {
	var b strings.Builder
	fmt.Fprintf(&b, "upstream: %s\nstore: {url: '%s', timeout: %v, instances: %d}\nrules:\n", upstream, store, timeout, instances)
	for _, f := range flows() {
		fmt.Fprintf(&b, "  - {name: %s, match: {paths: ['/%[1]s/*']}, key: 'header:X-Client', %s}\n", f.name, f.rule)
	}
	fmt.Fprintf(&b, "  - {name: everyone, match: {paths: ['/log/*']}, key: global, limits: [%d/h]}\n", roomy)
	return b.String()
}

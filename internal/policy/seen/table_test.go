package seen

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func request(id, plan, key string, at int64) *observe.Record {
	return &observe.Record{
		Client: id, Plan: plan, Began: time.Unix(at, 0),
		Address: netip.MustParseAddr("192.0.2.1"), AddressKey: "192.0.2.1",
		Verdicts: []observe.Verdict{{Rule: "api", Key: key}},
	}
}

func TestATableStaysWithinItsBounds(t *testing.T) {
	table := NewTable()
	for i := range 120_000 {
		table.Decided(request(fmt.Sprint("client-", i), "pro", "client:13:client-100000", 1))
	}
	kept := len(table.scan(func(*Client) bool { return true }))
	if kept < 80_000 || kept > 90_000 {
		t.Errorf("%d clients are kept", kept)
	}
	assert.Equal(t, "clients to save", len(table.TakeUnsaved(time.Unix(1, 0))), kept)

	for i := range int64(20) {
		table.Decided(request("busy", "pro", fmt.Sprint(i), i))
	}
	busy, _ := table.get("busy")
	assert.Equal(t, "keys", len(busy.Keys), MaxKeysPerRule)
	for _, key := range busy.Keys {
		assert.Equal(t, "the key is recent", key.At >= 20-MaxKeysPerRule, true)
	}
}

func TestOnlyAChangeIsSavedAtOnce(t *testing.T) {
	table := NewTable()
	dueAfter := func(plan string, at int64) int {
		table.Decided(request("acme", plan, "key", at))
		return len(table.TakeUnsaved(time.Unix(at, 0)))
	}
	assert.Equal(t, "a new client", dueAfter("free", 0), 1)
	assert.Equal(t, "the same again", dueAfter("free", 1), 0)
	assert.Equal(t, "a check that states no plan", dueAfter("", 2), 0)
	assert.Equal(t, "a new plan", dueAfter("pro", 3), 1)
	assert.Equal(t, "a minute later", dueAfter("pro", 63), 1)
}

func BenchmarkDecided(b *testing.B) {
	table := NewTable()
	requests := make([]*observe.Record, 5000)
	for i := range requests {
		requests[i] = request(fmt.Sprint("client-", i), "pro", fmt.Sprint("client:11:client-", i), 1)
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		table.Decided(requests[i%len(requests)])
	}
}

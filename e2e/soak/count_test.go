//go:build linux

package soak

import (
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const doubtfulUpdates = `sluice_store_backlog_updates_total{result="doubtful"}`

// A span is the least and the most that Redis may hold against a key.
type span struct{ least, most int64 }

// losses are the reasons, in one round, that a call's outcome cannot be known.
type losses struct {
	// wiped is when a node lost all of its data, and failedOver when one may have
	// lost its latest writes.
	wiped, failedOver time.Time
	// doubtful is how many updates the gateways say that Redis never answered.
	doubtful int64
}

// expectedCount is what Redis must hold after a round, of a limit that charges
// each request of flow at most largest. Without losses, hang-ups or a killed
// gateway, it is exactly what the clients were given.
func expectedCount(records []record, flow string, largest int64, lost losses) span {
	want := span{least: -lost.doubtful * largest, most: lost.doubtful * largest}
	for _, r := range records {
		if r.flow != flow {
			continue
		}
		given := r.given()
		unreplicated := r.sent.Before(lost.failedOver) && r.left.After(lost.failedOver.Add(-replicationLag))
		switch {
		case r.killed, unreplicated:
			want.most += largest
		case r.abandoned:
			want.most += replyTokens
		case r.sent.Before(lost.wiped):
			want.most += given
		default:
			want.least += given
			want.most += given
		}
	}
	return want
}

// given is what the client got: the tokens of a stream, or else the request.
func (r record) given() int64 {
	if r.flow != "stream" && r.admitted() {
		return 1
	}
	return r.tokens
}

// total sums a series over the gateways.
func (f *fleet) total(series string) (sum int64) {
	for _, g := range f.gateways {
		sum += int64(g.metrics()[series])
	}
	return sum
}

// awaitCounts waits until Redis holds what the clients of a round were given.
func (f *fleet) awaitCounts(key string, records []record) {
	for _, c := range []struct {
		flow, limit string
		largest     int64
	}{{"billed", "quota", 1}, {"stream", "output-tokens-3600s", reserved}} {
		var used int64
		var want span
		report := func() {
			f.t.Logf("  %s: Redis holds %d; the clients' records allow %d to %d", c.flow, used, want.least, want.most)
		}
		func() {
			defer report() // also when the wait fails
			testprog.Eventually(f.t, "Redis to hold what the clients of "+key+" were given", func() bool {
				sent := f.total("sluice_store_backlog") == 0
				// A gateway that was restarted counts from zero.
				doubtful := max(f.total(doubtfulUpdates)-f.doubtfulBefore, 0)
				want = expectedCount(records, c.flow, c.largest, losses{f.wiped, f.failedOver, doubtful})
				used = f.used(c.flow, key, c.limit)
				return sent && want.least <= used && used <= want.most
			})
		}()
	}
	assert.Equal(f.t, "dropped updates", f.total(`sluice_store_backlog_updates_total{result="dropped"}`), 0)
}

// used returns how much of a limit Redis holds against a key.
func (f *fleet) used(rule, key, limit string) int64 {
	var found gjson.Result
	testprog.Eventually(f.t, "Redis's usage of "+limit, func() bool {
		usage := f.gateways[0].askAdmin("/v1/usage?rule=" + rule + "&key=" + key)
		found = gjson.Get(usage, `limits.#(name=="`+limit+`")`)
		return gjson.Get(usage, "shared").Bool() && found.Get("remaining").Exists()
	})
	return found.Get("limit").Int() - found.Get("remaining").Int()
}

func TestOnlyAnUnknownOutcomeWidensTheExpectedCount(t *testing.T) {
	now := time.Now()
	records := []record{
		{flow: "billed", status: 200, sent: now, left: now},
		{flow: "billed", status: 200, sent: now.Add(time.Hour), left: now.Add(time.Hour), alone: true},
		{flow: "billed", status: 429, sent: now.Add(time.Hour)},
		{flow: "log", status: 200},
	}
	assert.Equal(t, "with no loss", expectedCount(records, "billed", 1, losses{}), span{2, 2})
	assert.Equal(t, "with a doubtful call", expectedCount(records, "billed", 1, losses{doubtful: 1}), span{1, 3})
	assert.Equal(t, "with a wipe", expectedCount(records, "billed", 1, losses{wiped: now.Add(time.Minute)}), span{1, 2})
	assert.Equal(t, "long before a failover", expectedCount(records, "billed", 1, losses{failedOver: now.Add(time.Minute)}), span{2, 2})
	assert.Equal(t, "at a failover", expectedCount(records, "billed", 1, losses{failedOver: now.Add(time.Millisecond)}), span{1, 2})
	assert.Equal(t, "with a kill", expectedCount(append(records, record{flow: "billed", killed: true}), "billed", 1, losses{}), span{2, 3})
}

package records

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func testRefusalsMerge(t *testing.T, place database.Options) {
	first := newRig(t, place, "UTC")
	second := newRig(t, place, "UTC")
	for i := range 40 {
		g := []*rig{first, second}[i/10%2]
		r := refused("acme", noon, "203.0.113.7")
		r.Began = r.Began.Add(time.Duration(i) * time.Second)
		r.RequestID = fmt.Sprint("id", i)
		g.record(1, r)
		if i%5 == 4 {
			g.flush()
		}
	}
	assert.Equal(t, "JSON", string(assert.Must(json.Marshal(first.search("client=acme").Refusals))),
		`[{"time":1710072000,"last_time":1710072039,"client":"acme","tenant":"","address":"203.0.113.7","rule":"api","limit":"60s",`+
			`"status":429,"code":"RATE_LIMIT_EXCEEDED","degraded":false,"request_ids":["id0","id1","id2","id3","id4","id5","id6","id7","id8","id9",`+
			`"id10","id11","id12","id13","id14","id15"],"count":40}]`)

	for _, id := range []string{"id0", "id15"} {
		assert.Equal(t, "rows with "+id, len(first.search("request_id="+id).Refusals), 1)
	}
	for _, id := range []string{"id16", "id39", "id", "ID1", "id%25", "d1"} {
		found := first.search("request_id=" + id)
		if len(found.Refusals) > 0 || !strings.Contains(found.Note, "first 16 ids") {
			t.Errorf("%s: %+v", id, found)
		}
	}
}

func testRefusalSearch(t *testing.T, place database.Options) {
	g := newRig(t, place, "Europe/Paris")
	g.record(1, refused("acme", "2024-03-19T13:03:10Z", "203.0.113.7"))
	g.record(2, refused("acme", "2024-03-19T13:20:00Z", "2001:db8::1"))
	login := refused("globex", "2024-03-18T13:03:00Z", "203.0.113.7")
	login.Rule, login.Tenant = "login", "big"
	g.record(3, login)
	g.record(4, refused("", "2024-03-17T13:03:00Z", "198.51.100.1"))
	g.record(5, admitted("acme", noon))

	for query, want := range map[string]string{
		"":                       "[2 1 3 4]",
		"client=acme":            "[2 1]",
		"client=":                "[4]",
		"client=acme&at=14:03":   "[1]",
		"at=2024-03-18":          "[3]",
		"tenant=big":             "[3]",
		"rule=login":             "[3]",
		"address=2001:DB8:0::1":  "[2]",
		"to=2024-03-19T13:03:10": "[3 4]",
		"from=1710853391":        "[2]",
		"n=2":                    "[2 1]",
	} {
		found := g.search(query)
		var counts []int64
		for _, row := range found.Refusals {
			counts = append(counts, row.Count)
		}
		assert.Equal(t, query, fmt.Sprint(counts), want)
		assert.Equal(t, query+": more", found.More, query == "n=2")
	}
}

func addressNumber(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)})
}

func testFlood(t *testing.T, place database.Options) {
	g := newRig(t, place, "UTC")
	for client, addresses := range map[string]int{"": 50_000, "stolen-key": 5000} {
		r := refused(client, noon, "10.0.0.0")
		for i := range addresses {
			r.Address = addressNumber(i)
			g.Finished(&r)
			if i%2000 == 0 {
				g.cut()
			}
		}
	}
	g.record(1, refused("acme", noon, "203.0.113.7"))

	assert.Equal(t, "a customer's address", g.search("client=acme").Refusals[0].Address, "203.0.113.7")
	assert.Equal(t, "rows and their sum", g.text(`SELECT count(*) || ' ' || sum(count) FROM sluice_refusals`),
		fmt.Sprint(maxUnknownAddresses+1+maxClientAddresses+1+1, 55_001))
	assert.Equal(t, "rows of usage", len(g.report("").Rows), 3)
}

func TestAMillionAddressesTakeLittleRoom(t *testing.T) {
	t.Parallel()
	tally := newTally(calendarOf("UTC"))
	r := refused("", noon, "10.0.0.0")
	r.RequestID = "0123456789abcdef0123456789abcdef"
	for i := range 1_000_000 {
		r.Address = addressNumber(i)
		tally.add(&r)
	}
	e := newEncoder(0)
	tally.cut(e)
	if size := len(e.finish()); size > 200_000 {
		t.Errorf("the batch has %d bytes", size)
	}
	tally.forgetIdle(r.Began.Add(2 * time.Minute))
	for i := range tally.shards {
		assert.Equal(t, "clients remembered", len(tally.shards[i].clients), 0)
	}
}

func testTrim(t *testing.T, place database.Options) {
	g := newRig(t, place, "UTC")
	g.maxClientRefusalRows, g.maxUnknownRefusalRows = 23, 30
	for client, minutes := range map[string]int{"acme": 3, "noisy": 100, "loud": 50, "": 200} {
		r := refused(client, noon, "203.0.113.7")
		for range minutes {
			g.record(1, r)
			r.Began = r.Began.Add(time.Minute)
		}
	}
	g.flush()
	assert.NoError(t, g.prune(t.Context(), g.now))

	for client, want := range map[string]int{"acme": 3, "noisy": 10, "loud": 10, "": 30} {
		found := g.search("client=" + client)
		assert.Equal(t, "rows of "+client, len(found.Refusals), want)
		assert.Equal(t, "complete for "+client, found.Complete, client == "acme")
	}
	assert.Equal(t, "the newest row", g.search("client=noisy").Refusals[0].Time, at(noon).Add(99*time.Minute).Unix())
}

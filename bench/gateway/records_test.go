package gateway_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/bench/load"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const activeClients = 10_000 // as in testdata/clients.lua

var turns = flag.Int("turns", 8, "how many turns each gateway has in RecordsCost")

// BenchmarkRecordsCost measures what records on SQLite cost. Two gateways, with
// and without them, are loaded in turns so that drift affects both alike. Each
// is rated by its requests for a second of processor time, which includes what
// it writes between its turns.
func BenchmarkRecordsCost(b *testing.B) {
	upstream := startUpstream(b)
	for _, traffic := range []struct{ name, limit string }{{"admitted", admitting + "/s"}, {"refused", "1/h"}} {
		b.Run(traffic.name, func(b *testing.B) {
			without := startWithClients(b, upstream, traffic.limit, false)
			with := startWithClients(b, upstream, traffic.limit, true)
			for range *turns {
				without.load(b)
				with.load(b)
			}
			without.stopClock(b)
			with.stopClock(b)
			if recorded := requestsRecorded(b, with.admin); recorded < with.requests {
				b.Fatalf("wrk made %.0f requests, and %.0f were recorded", with.requests, recorded)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(without.rate(), "without-req/cpu-s")
			b.ReportMetric(with.rate(), "with-req/cpu-s")
			b.ReportMetric(100*(1-with.rate()/without.rate()), "%cost")
		})
	}
}

// A loaded is a gateway, and what it has done since it was ready.
type loaded struct {
	process       *testprog.Process
	listen, admin string
	requests      float64
	cpu           time.Duration
}

// Both gateways have a data directory, so that they differ only in records.
func startWithClients(b *testing.B, upstream, limit string, records bool) *loaded {
	g := &loaded{listen: testprog.FreeAddr(b), admin: testprog.FreeAddr(b)}
	var policy strings.Builder
	fmt.Fprintf(&policy, "listen: %s\nupstream: http://%s\nadmin: {listen: %q}\n", g.listen, upstream, g.admin)
	fmt.Fprintf(&policy, "data_dir: data\nrecords: %t\ntrusted_proxies: [127.0.0.1]\n", records)
	fmt.Fprintf(&policy, "rules: [{name: api, key: client, limits: [%s]}]\nclients:\n  list:\n", limit)
	for i := range activeClients {
		fmt.Fprintf(&policy, "    - {id: client-%d, api_key: benchmark-key-%[1]d, plan: pro}\n", i)
	}
	path := filepath.Join(b.TempDir(), "policy.yaml")
	assert.NoError(b, os.WriteFile(path, []byte(policy.String()), 0o600))
	g.process = load.Start(b, load.ServerCore, g.admin, testprog.Sluice(b), "serve", "--config", path)
	g.cpu = -load.CPUTime(b, g.process)
	return g
}

func (g *loaded) load(b *testing.B) {
	server := load.Server{Name: "sluice", URL: "http://" + g.listen + "/api/orders/42", Process: g.process}
	g.requests += load.Run(b, server, load.Traffic{Arguments: []string{"--script", "testdata/clients.lua"}, Mixed: true}).Requests
}

func (g *loaded) stopClock(b *testing.B) { g.cpu += load.CPUTime(b, g.process) }

func (g *loaded) rate() float64 { return g.requests / g.cpu.Seconds() }

func requestsRecorded(b *testing.B, admin string) float64 {
	reply := assert.Must(http.Get("http://" + admin + "/v1/report?from=0"))
	defer reply.Body.Close()
	var report struct {
		Rows []struct{ Requests, Refused float64 }
	}
	assert.NoError(b, json.NewDecoder(reply.Body).Decode(&report))
	assert.Equal(b, "clients recorded", len(report.Rows), activeClients)
	var sum float64
	for _, row := range report.Rows {
		sum += row.Requests + row.Refused
	}
	return sum
}

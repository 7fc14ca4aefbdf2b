package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/sluice/sluice/bench/load"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// BenchmarkAdminCost measures what metrics and top-client tracking cost, with
// two gateways of which one has the admin listener.
func BenchmarkAdminCost(b *testing.B) {
	upstream := startUpstream(b)
	for _, c := range []struct{ name, limit, outcome string }{{"admitted", admitting + "/s", "allowed"}, {"refused", "0/h", "refused"}} {
		b.Run(c.name, func(b *testing.B) {
			start := func(name string, flags ...string) load.Server {
				listen := testprog.FreeAddr(b)
				command := []string{
					testprog.Sluice(b), "serve", "--listen", listen, "--upstream", "http://" + upstream,
					"--limit", c.limit, "--trusted-proxy", "127.0.0.1",
				}
				process := load.Start(b, load.ServerCore, listen, append(command, flags...)...)
				return load.Server{Name: name, URL: "http://" + listen + "/api/orders/42", Process: process}
			}
			admin := testprog.FreeAddr(b)
			traffic := load.Traffic{Arguments: []string{"--script", "testdata/addresses.lua"}, Refused: c.outcome == "refused"}
			without, with := start("without"), start("with", "--admin", admin)
			load.Compare(b, traffic, without, with)

			rate := load.Run(b, with, traffic).Rate
			if counted := requestsCounted(b, admin, c.outcome); counted < rate*load.Rounds/2 {
				b.Fatalf("the metrics show only %.0f requests as %s", counted, c.outcome)
			}
		})
	}
}

func requestsCounted(b *testing.B, admin, outcome string) float64 {
	reply, err := http.Get("http://" + admin + "/metrics")
	assert.NoError(b, err)
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	assert.NoError(b, err)
	return load.Figure(string(metrics), fmt.Sprintf(`sluice_requests_total\{outcome=%q\} (\S+)`, outcome))
}

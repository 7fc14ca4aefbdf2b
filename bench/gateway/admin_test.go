package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testprog"
)

// BenchmarkAdminCost measures what metrics and top-client tracking cost. Two
// gateways, with and without the admin listener, are loaded in turns of a second
// so that drift affects both alike. The cost is the median over the rounds.
func BenchmarkAdminCost(b *testing.B) {
	if runtime.GOOS != "linux" || runtime.NumCPU() < 2 {
		b.Skip("needs Linux and two cores")
	}
	const rounds = 11
	upstream := testprog.FreeAddr(b)
	startOn(b, loadCore, nginx(b, setup{listen: upstream}, "upstream.conf")).WaitListening(upstream)

	for _, traffic := range []struct{ name, limit, outcome string }{{"admitted", admitting + "/s", "allowed"}, {"refused", "1/h", "refused"}} {
		b.Run(traffic.name, func(b *testing.B) {
			start := func(flags ...string) string {
				listen := testprog.FreeAddr(b)
				startOn(b, proxyCore, append([]string{
					testprog.Sluice(b), "serve", "--listen", listen, "--upstream", "http://" + upstream,
					"--limit", traffic.limit, "--trusted-proxy", "127.0.0.1",
				}, flags...)).WaitListening(listen)
				throughput(b, listen) // to warm up
				return listen
			}
			admin := testprog.FreeAddr(b)
			gateways := [2]string{start(), start("--admin", admin)}

			var rates [2][]float64
			var costs []float64
			for round := range rounds {
				for _, i := range []int{round % 2, 1 - round%2} {
					rates[i] = append(rates[i], throughput(b, gateways[i]))
				}
				costs = append(costs, 100*(1-rates[1][round]/rates[0][round]))
			}
			if counted := requestsCounted(b, admin, traffic.outcome); counted < median(rates[1])*rounds/2 {
				b.Fatalf("the metrics show only %.0f requests as %s", counted, traffic.outcome)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(rates[0]), "without-req/s")
			b.ReportMetric(median(rates[1]), "with-req/s")
			b.ReportMetric(median(costs), "%cost")
		})
	}
}

func throughput(b *testing.B, listen string) float64 {
	out, err := pinned(b, loadCore, testprog.Find(b, "wrk"), "--threads", "1", "--connections", "64", "--duration", "1",
		"--script", "testdata/addresses.lua", "http://"+listen+"/api/orders/42").CombinedOutput()
	if err != nil || strings.Contains(string(out), "Socket errors") {
		b.Fatalf("%v\n%s", err, out)
	}
	return figure(string(out), `Requests/sec:\s+([\d.]+)`)
}

func requestsCounted(b *testing.B, admin, outcome string) float64 {
	reply, err := http.Get("http://" + admin + "/metrics")
	if err != nil {
		b.Fatal(err)
	}
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	if err != nil {
		b.Fatal(err)
	}
	return figure(string(metrics), fmt.Sprintf(`sluice_requests_total\{outcome=%q\} (\S+)`, outcome))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

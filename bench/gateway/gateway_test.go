// Package gateway_test compares Sluice with other proxies. Each has one core to
// itself; wrk and the upstream, an nginx, share another. It needs Linux.
package gateway_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testprog"
)

const (
	proxyCore, loadCore = "0", "1"
	admitting, refusing = "1000000", "1" // requests a second
)

var seconds = flag.Int("seconds", 4, "how long to load each proxy, after a second of warming up")

func BenchmarkGateway(b *testing.B) {
	if runtime.GOOS != "linux" || runtime.NumCPU() < 2 {
		b.Skip("needs Linux and two cores")
	}
	upstream := testprog.FreeAddr(b)
	startOn(b, loadCore, nginx(b, setup{listen: upstream}, "upstream.conf")).WaitListening(upstream)

	for _, traffic := range []struct{ name, rate string }{{"admitted", admitting}, {"refused", refusing}} {
		for _, proxy := range []struct {
			name    string
			command func(*testing.B, setup) []string
		}{
			{"sluice", sluiceOneLimit},
			{"sluice-policy", sluicePolicy},
			{"bare-proxy", bareProxy},
			{"traefik", traefik},
			{"nginx", nginxLimitReq},
		} {
			b.Run(traffic.name+"/"+proxy.name, func(b *testing.B) {
				s := setup{testprog.FreeAddr(b), upstream, traffic.rate}
				measure(b, startOn(b, proxyCore, proxy.command(b, s)), s)
			})
		}
	}
}

func startOn(b *testing.B, core string, command []string) *testprog.Process {
	return testprog.Start(b, pinned(b, core, command...))
}

func pinned(b *testing.B, core string, command ...string) *exec.Cmd {
	return exec.Command(testprog.Find(b, "taskset"), append([]string{"-c", core}, command...)...)
}

// measure runs for a fixed time, whatever b.N is.
func measure(b *testing.B, proxy *testprog.Process, s setup) {
	url := "http://" + s.listen + "/api/orders/42"
	testprog.Eventually(b, "the first 200", func() bool {
		reply, err := http.Get(url)
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
	load(b, url, 1)
	before := cpuTime(b, proxy)
	report := load(b, url, *seconds)
	cpu := cpuTime(b, proxy) - before

	total, refused := figure(report, `(\d+) requests in`), figure(report, `Non-2xx or 3xx responses: (\d+)`)
	asIntended := refused == 0
	if s.rate == refusing {
		asIntended = refused > 0.99*total
	}
	if total == 0 || !asIntended || strings.Contains(report, "Socket errors") {
		b.Fatalf("the traffic was not what the name says:\n%s", report)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(figure(report, `Requests/sec:\s+([\d.]+)`), "req/s")
	b.ReportMetric(float64(cpu.Microseconds())/total, "cpu-µs/req")
}

func load(b *testing.B, url string, seconds int) string {
	out, err := pinned(b, loadCore, testprog.Find(b, "wrk"), "--threads", "1", "--connections", "64",
		"--duration", strconv.Itoa(seconds), "--header", "X-API-Key: benchmark-key-of-acme", url).CombinedOutput()
	if err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

// figure returns the number that pattern finds in wrk's report, or 0.
func figure(report, pattern string) float64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(report)
	if match == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	return n
}

// cpuTime is the user and system time that p has used.
func cpuTime(b *testing.B, p *testprog.Process) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Pid()))
	if err != nil {
		b.Fatal(err)
	}
	var user, system int64 // in hundredths of a second
	if _, err := fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system); err != nil {
		b.Fatal(err)
	}
	return time.Duration(user+system) * 10 * time.Millisecond
}

// Package load compares servers under wrk. Each server has one core to itself,
// and wrk shares another with any upstream. It needs Linux.
package load

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testprog"
)

// The cores, as taskset names them.
const (
	ServerCore = "0"
	LoadCore   = "1"
)

// Rounds is how many times Compare loads each server.
const Rounds = 5

var seconds = flag.Int("seconds", 1, "how long each run of wrk lasts")

// NeedTwoCores skips a benchmark that this machine cannot run.
func NeedTwoCores(b *testing.B) {
	if runtime.GOOS != "linux" || runtime.NumCPU() < 2 {
		b.Skip("needs Linux and two cores")
	}
}

// Start runs a command on one core, and waits until it listens on address.
func Start(b *testing.B, core, address string, command ...string) *testprog.Process {
	process := testprog.Start(b, pinned(b, core, command...))
	process.WaitListening(address)
	return process
}

func pinned(b *testing.B, core string, command ...string) *exec.Cmd {
	return exec.Command(testprog.Find(b, "taskset"), append([]string{"-c", core}, command...)...)
}

// A Server is one of those that are compared.
type Server struct {
	Name    string
	URL     string
	Process *testprog.Process
}

// Traffic is what wrk sends, over 64 connections.
type Traffic struct {
	// Arguments are given to wrk before the URL.
	Arguments []string
	// Refused says that nearly every request must be refused. Otherwise none may be.
	Refused bool
	// Mixed says that any share may be refused.
	Mixed bool
}

// A Result is what one run measured.
type Result struct {
	Requests float64
	Rate     float64 // requests a second
	P99      time.Duration
	CPU      time.Duration // the server's, for each request
}

// Run loads a server for a fixed time, whatever b.N is.
func Run(b *testing.B, s Server, traffic Traffic) Result {
	wrk := []string{testprog.Find(b, "wrk"), "--threads", "1", "--connections", "64", "--latency", "--duration", strconv.Itoa(*seconds)}
	before := CPUTime(b, s.Process)
	out, err := pinned(b, LoadCore, slices.Concat(wrk, traffic.Arguments, []string{s.URL})...).CombinedOutput()
	if err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	cpu := CPUTime(b, s.Process) - before

	report := string(out)
	total := Figure(report, `(\d+) requests in`)
	refused := Figure(report, `Non-2xx or 3xx responses: (\d+)`)
	asIntended := refused == 0 || traffic.Mixed
	if traffic.Refused {
		asIntended = refused > 0.99*total
	}
	p99, err := time.ParseDuration(find(report, `\s99%\s+(\S+)`))
	if err != nil || total == 0 || !asIntended || strings.Contains(report, "Socket errors") {
		b.Fatalf("the traffic to %s was not as intended:\n%s", s.Name, report)
	}
	return Result{Requests: total, Rate: Figure(report, `Requests/sec:\s+([\d.]+)`), P99: p99, CPU: cpu / time.Duration(total)}
}

// Compare loads the servers in turns, so that drift affects all alike, and
// reports medians. A ratio is a server's rate over the first server's in the same round.
func Compare(b *testing.B, traffic Traffic, servers ...Server) {
	for _, s := range servers {
		Run(b, s, traffic) // to warm up
	}
	results := make([][Rounds]Result, len(servers))
	for round := range Rounds {
		for turn := range servers {
			i := (round + turn) % len(servers)
			results[i][round] = Run(b, servers[i], traffic)
		}
	}

	b.ReportMetric(0, "ns/op")
	for i, s := range servers {
		var rates, ratios, p99s, cpus []float64
		for round, result := range results[i] {
			rates = append(rates, result.Rate)
			ratios = append(ratios, result.Rate/results[0][round].Rate)
			p99s = append(p99s, result.P99.Seconds()*1e3)
			cpus = append(cpus, result.CPU.Seconds()*1e6)
		}
		b.ReportMetric(Median(rates), s.Name+"-req/s")
		if i > 0 {
			b.ReportMetric(Median(ratios), s.Name+"/"+servers[0].Name)
		}
		b.Logf("%-10s %7.0f req/s, ratio %.2f (%.2f to %.2f), p99 %.2f ms, CPU %.1f µs a request",
			s.Name, Median(rates), Median(ratios), slices.Min(ratios), slices.Max(ratios), Median(p99s), Median(cpus))
	}
}

// Median returns the middle one of values.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Figure returns the number that pattern's group finds in text, or 0.
func Figure(text, pattern string) float64 {
	n, _ := strconv.ParseFloat(find(text, pattern), 64)
	return n
}

func find(text, pattern string) string {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}

// CPUTime is the user and system time that p has used.
func CPUTime(b *testing.B, p *testprog.Process) time.Duration {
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

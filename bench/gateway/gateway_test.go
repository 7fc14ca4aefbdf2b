// Package gateway_test compares Sluice with other proxies, in front of an nginx.
package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/sluice/sluice/bench/load"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const admitting, refusing = "1000000", "1" // requests a second

// BenchmarkGateway sets Sluice beside an nginx that does the same work.
func BenchmarkGateway(b *testing.B) {
	upstream := startUpstream(b)
	for _, c := range []struct {
		name   string
		setup  setup
		sluice func(*testing.B, setup) load.Server
		script []string
	}{
		{"admitted", setup{rate: admitting}, sluiceOneLimit, nil},
		{"refused", setup{rate: refusing}, sluiceOneLimit, nil},
		{"policy-admitted", setup{rate: admitting}, sluicePolicy, nil},
		{"policy-refused", setup{rate: refusing}, sluicePolicy, nil},
		{"post", setup{rate: admitting}, sluiceOneLimit, []string{"--script", "testdata/post.lua"}},
		{"some-chunked", setup{rate: admitting}, sluiceOneLimit, []string{"--script", "testdata/some_chunked.lua"}},
		{"tls", setup{rate: admitting, tls: true}, sluiceOneLimit, nil},
		{"large-reply", setup{rate: admitting, path: "/large"}, sluiceOneLimit, nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			c.setup.upstream = upstream
			sluice := c.sluice(b, c.setup)
			load.Compare(b, c.setup.traffic(c.script...), nginxLike(b, sluice, c.setup), sluice)
		})
	}
}

// BenchmarkGeneralPath sets Sluice without its fast path beside other proxies on net/http.
func BenchmarkGeneralPath(b *testing.B) {
	upstream := startUpstream(b)
	for _, c := range []struct{ name, rate string }{{"admitted", admitting}, {"refused", refusing}} {
		b.Run(c.name, func(b *testing.B) {
			s := setup{upstream: upstream, rate: c.rate}
			load.Compare(b, s.traffic(), bareProxy(b, s), traefik(b, s), sluiceWithoutFastPath(b, s))
		})
	}
}

// BenchmarkIdleConnections measures the resident memory that a connection adds
// once it has carried a request.
func BenchmarkIdleConnections(b *testing.B) {
	const connections = 10_000
	s := setup{upstream: startUpstream(b), rate: admitting}
	sluice := sluiceOneLimit(b, s)
	b.ReportMetric(0, "ns/op")
	for _, server := range []load.Server{sluice, sluiceWithoutFastPath(b, s), nginxLike(b, sluice, s)} {
		before := residentBytes(b, server.Process)
		var idle []net.Conn
		for range connections {
			idle = append(idle, askOnce(b, server.URL))
		}
		b.ReportMetric((residentBytes(b, server.Process)-before)/connections, server.Name+"-B/conn")
		for _, c := range idle {
			assert.NoError(b, c.Close())
		}
	}
}

// askOnce returns a new connection, on which url has been fetched.
func askOnce(b *testing.B, url string) net.Conn {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	assert.NoError(b, err)
	c, err := net.Dial("tcp", request.Host)
	assert.NoError(b, err)
	assert.NoError(b, request.Write(c))
	reply, err := http.ReadResponse(bufio.NewReader(c), request)
	assert.NoError(b, err)
	_, err = io.Copy(io.Discard, reply.Body)
	assert.NoError(b, err)
	if reply.StatusCode != http.StatusOK || reply.Close {
		b.Fatalf("the connection was not served and kept: %s", reply.Status)
	}
	return c
}

func residentBytes(b *testing.B, p *testprog.Process) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	assert.NoError(b, err)
	return 1024 * load.Figure(string(status), `VmRSS:\s+(\d+) kB`)
}

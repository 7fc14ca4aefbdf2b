//go:build linux

package soak

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/llm/meter"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func TestLargestBodiesAtOnce(t *testing.T) {
	const (
		head, tail = `{"model":"m","stream":true,"messages":[{"role":"user","content":"`, `"}]}`
		limit      = memoryCap(1024)
	)
	text := strings.Repeat("Raise the gate. ", meter.DefaultMaxBody/16)
	request := []byte(postHead("/v1/chat/completions", meter.DefaultMaxBody) + head + text[len(head)+len(tail):] + tail)

	for name, policy := range map[string]string{
		"metered":          "upstream: URL\nrules: [{name: chat, limits: [{rate: 1000000000000/s, unit: tokens}]}]",
		"relayed":          "upstreams: [{targets: [{url: URL, api: openai}]}]",
		"metered, relayed": "upstreams: [{targets: [{url: URL, api: openai}]}]\nrules: [{name: chat, limits: [{rate: 1000000000000/s, unit: tokens}]}]",
	} {
		t.Run(name, func(t *testing.T) {
			count := byForm(36, 100) // together, more than the cap
			var arrived, served, refused atomic.Int64
			// The upstream reads every body but answers none until all are in, as a slow model would.
			allIn := make(chan struct{})
			answer := sync.OnceFunc(func() { close(allIn) })
			upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if n, _ := io.Copy(io.Discard, r.Body); n >= meter.DefaultMaxBody {
					arrived.Add(1)
					<-allIn
				}
				_, _ = io.WriteString(w, "{}")
			}))
			defer upstream.Close()
			defer answer()
			g := startGateway(t, newPolicy(t, strings.Replace(policy, "URL", "'"+upstream.URL+"'", 1)), limit.env())

			var clients sync.WaitGroup
			for range count {
				conn := g.dial()
				clients.Go(func() { _, _ = conn.Write(request) }) // a refusal cuts it short
				clients.Go(func() {
					defer conn.Close()
					resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
					if err != nil {
						t.Errorf("no reply: %v", err)
						return
					}
					defer resp.Body.Close()
					switch {
					case resp.StatusCode == http.StatusOK:
						served.Add(1)
					case resp.StatusCode == http.StatusServiceUnavailable && resp.Header.Get("Retry-After") != "":
						refused.Add(1)
					default:
						t.Errorf("got %s", resp.Status)
					}
				})
			}
			testprog.Eventually(t, "every body to be passed on or refused", func() bool {
				return t.Failed() || int(arrived.Load()+refused.Load()) == count
			})
			g.mustServe()
			answer()
			clients.Wait()
			t.Logf("%d served, %d refused", served.Load(), refused.Load())
			if served.Load() == 0 || served.Load() != arrived.Load() {
				t.Errorf("%d reached the upstream, and %d were served", arrived.Load(), served.Load())
			}
			limit.check(t, g.process)
		})
	}
}

// The gateway reads ahead in a queued request's body, to notice its client leaving.
func TestUploadsInAQueue(t *testing.T) {
	count, limit := byForm(300, 2000), byForm[memoryCap](256, 512)
	g := startGateway(t, newPolicy(t, "upstream: "+startUpstream(t).URL+`
rules:
  - {name: queue, match: {paths: [/upload]}, limits: [{rate: 1/m, algorithm: leaky-bucket, queue: 10000}]}
`), limit.env())
	request := []byte(postHead("/upload", mib) + strings.Repeat("x", mib))
	var conns []net.Conn
	var clients sync.WaitGroup
	for range count {
		conn := g.dial()
		conns = append(conns, conn)
		clients.Go(func() { _, _ = conn.Write(request) }) // it blocks once the gateway stops reading
	}
	var read, before int64
	testprog.Eventually(t, "the gateway to queue every request and stop reading", func() bool {
		m := g.metrics()
		before, read = read, int64(m["go_memstats_heap_alloc_bytes"])/(4*mib)
		return int(m[`sluice_requests_total{outcome="delayed"}`]) == count-1 && read == before
	})
	g.mustServe()
	limit.check(t, g.process)
	for _, conn := range conns {
		assert.NoError(t, conn.Close())
	}
	clients.Wait()
	g.process.Kill() // it would drain for half a minute
}

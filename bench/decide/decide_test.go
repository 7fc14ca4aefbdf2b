// Package decide_test measures the decision service, on Redis, beside services
// that do nothing. Callers, service and Redis share the machine.
package decide_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/decide"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/server"
)

const callers, keyCount = 64, 10_000

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// serve runs Sluice with a limit that admits every call. It fails closed, so no
// call is decided without Redis.
func serve(b *testing.B) *server.Server {
	p, err := config.Parse("policy.yaml", []byte(`
decide: {listen: "127.0.0.1:0", envoy: "127.0.0.1:0"}
store: {url: "`+redistest.Start(b).URL()+`", timeout: 5s, on_failure: closed}
rules: [{name: api, limits: [100000/h]}]`), config.Options{Serve: true})
	must(b, err)
	p.Files = nil
	s, err := server.Listen(b.Context(), p, server.Options{Log: slog.New(slog.DiscardHandler)})
	must(b, err)
	done := make(chan error)
	go func() { done <- s.Run(b.Context()) }()
	b.Cleanup(func() { must(b, <-done) })
	return s
}

func drive(b *testing.B, call func(address string) error) {
	var next atomic.Int64
	var wg sync.WaitGroup
	b.ResetTimer()
	for range callers {
		wg.Go(func() {
			for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
				if err := call(fmt.Sprintf("10.0.%d.%d", i%keyCount/256, i%keyCount%256)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
}

type emptyService struct {
	rls.UnimplementedRateLimitServiceServer
}

func (emptyService) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, nil
}

func BenchmarkEnvoy(b *testing.B) {
	ask := func(target string) func(*testing.B) {
		conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		client := rls.NewRateLimitServiceClient(conn)
		return func(b *testing.B) {
			drive(b, func(address string) error {
				resp, err := client.ShouldRateLimit(b.Context(), &rls.RateLimitRequest{Domain: "api", Descriptors: []*ratelimit.RateLimitDescriptor{
					{Entries: []*ratelimit.RateLimitDescriptor_Entry{{Key: "remote_address", Value: address}}},
				}})
				if err == nil && resp.GetOverallCode() != rls.RateLimitResponse_OK {
					return errors.New("a call was refused")
				}
				return err
			})
		}
	}
	empty := func(options ...grpc.ServerOption) string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(b, err)
		s := grpc.NewServer(options...)
		rls.RegisterRateLimitServiceServer(s, emptyService{})
		go func() { _ = s.Serve(l) }()
		b.Cleanup(s.Stop)
		return l.Addr().String()
	}
	b.Run("empty", ask(empty()))
	b.Run("empty-with-sluice's-options", ask(empty(decide.GRPCOptions()...)))
	b.Run("sluice", ask(strings.TrimPrefix(serve(b).URL(server.Envoy), "http://")))
}

func BenchmarkCheck(b *testing.B) {
	ask := func(url string) func(*testing.B) {
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
		b.Cleanup(client.CloseIdleConnections)
		return func(b *testing.B) {
			drive(b, func(address string) error {
				resp, err := client.Post(url+"/v1/check", "application/json", strings.NewReader(`{"rule":"api","key":"`+address+`"}`))
				if err != nil {
					return err
				}
				defer resp.Body.Close()
				if _, err = io.Copy(io.Discard, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
					return errors.New(resp.Status)
				}
				return err
			})
		}
	}
	empty := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer empty.Close()
	b.Run("empty", ask(empty.URL))
	b.Run("sluice", ask(serve(b).URL(server.Decide)))
}

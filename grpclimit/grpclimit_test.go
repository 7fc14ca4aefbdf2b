package grpclimit_test

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/grpclimit"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// retries has the client try a call twice, if it is refused or finds no such service.
const retries = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2, "initialBackoff": "0.001s", "maxBackoff": "0.001s",
	"backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED", "NOT_FOUND"]}}]}`

// serve limits gRPC's own health service, which has a unary call and a stream.
func serve(t *testing.T, limit sluice.Limit, options ...grpclimit.Option) healthpb.HealthClient {
	lim, err := sluice.New("api", limit)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(grpclimit.UnaryServerInterceptor(lim, options...)),
		grpc.StreamInterceptor(grpclimit.StreamServerInterceptor(lim, options...)))
	healthpb.RegisterHealthServer(server, health.NewServer())
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultServiceConfig(retries))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return healthpb.NewHealthClient(conn)
}

// call returns the header metadata of a call that succeeds, or else its trailer.
func call(t *testing.T, client healthpb.HealthClient, want codes.Code, pairs ...string) (*status.Status, metadata.MD) {
	t.Helper()
	var header, trailer metadata.MD
	_, err := client.Check(metadata.AppendToOutgoingContext(t.Context(), pairs...), &healthpb.HealthCheckRequest{}, grpc.Header(&header), grpc.Trailer(&trailer))
	if status.Code(err) != want {
		t.Fatalf("%q: got %v, want %s", pairs, err, want)
	}
	if err != nil {
		return status.Convert(err), trailer
	}
	return nil, header
}

func TestARefusalSaysWhenToRetry(t *testing.T) {
	client := serve(t, sluice.PerHour(1), grpclimit.ByMetadata("X-User"))
	if _, md := call(t, client, codes.OK, "x-user", "ada"); md.Get("x-ratelimit-remaining")[0] != "0" || len(md.Get("retry-after")) != 0 {
		t.Errorf("got %v", md)
	}
	s, md := call(t, client, codes.ResourceExhausted, "x-user", "ada")
	delay := s.Details()[0].(*errdetails.RetryInfo).GetRetryDelay().AsDuration()
	if delay < 55*time.Minute || delay > time.Hour || len(md.Get("retry-after")) != 1 {
		t.Errorf("got a delay of %v with %v", delay, md)
	}
	call(t, client, codes.OK, "x-user", "ip:127.0.0.1")
	call(t, client, codes.OK, "x-forwarded-for", "203.0.113.1")
	call(t, client, codes.ResourceExhausted, "x-forwarded-for", "203.0.113.2")
}

func TestByIPReplacesAnEarlierKey(t *testing.T) {
	client := serve(t, sluice.PerHour(1), grpclimit.ByMetadata("X-User"), grpclimit.ByIP())
	call(t, client, codes.OK, "x-user", "a")
	call(t, client, codes.ResourceExhausted, "x-user", "b")
}

func TestAClientsRetryPolicyStillApplies(t *testing.T) {
	var attempts atomic.Int64
	client := serve(t, sluice.PerHour(2), grpclimit.WithCost(func(context.Context, string) int64 { attempts.Add(1); return 1 }))
	var trailer metadata.MD
	_, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "unknown"}, grpc.Trailer(&trailer))
	if left := trailer.Get("x-ratelimit-remaining"); status.Code(err) != codes.NotFound || len(left) != 1 || left[0] != "0" {
		t.Fatalf("a failing handler: got %v with %v, want two attempts charged", err, trailer)
	}
	if call(t, client, codes.ResourceExhausted); attempts.Load() != 4 {
		t.Errorf("got %d attempts for two calls, want 4", attempts.Load())
	}
}

func TestCostsSkipsAndProxies(t *testing.T) {
	has := func(ctx context.Context, name string) bool {
		return len(metadata.ValueFromIncomingContext(ctx, name)) > 0
	}
	client := serve(t, sluice.PerHour(1), grpclimit.WithTrustedProxies(netip.MustParsePrefix("127.0.0.1/32")),
		grpclimit.Skip(func(ctx context.Context, method string) bool {
			return has(ctx, "skip") && strings.HasSuffix(method, "/Check")
		}),
		grpclimit.WithCost(func(ctx context.Context, _ string) int64 {
			if has(ctx, "large") {
				return 2
			}
			return 1
		}))
	if s, _ := call(t, client, codes.ResourceExhausted, "large", "1"); len(s.Details()) != 0 {
		t.Errorf("a cost that never fits has %v", s.Details())
	}
	call(t, client, codes.OK, "x-forwarded-for", "203.0.113.1")
	call(t, client, codes.OK, "x-forwarded-for", "203.0.113.2")
	call(t, client, codes.ResourceExhausted, "x-forwarded-for", "203.0.113.2")
	call(t, client, codes.OK, "x-forwarded-for", "203.0.113.2", "skip", "1")
	call(t, serve(t, sluice.PerHour(0), grpclimit.WithLimiter(func(context.Context, string) *sluice.Limiter { return nil })), codes.OK)
}

func TestAStreamHoldsItsSlotUntilItEnds(t *testing.T) {
	client := serve(t, sluice.Concurrent(1))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, want := range []codes.Code{codes.OK, codes.ResourceExhausted} {
		stream, err := client.Watch(ctx, &healthpb.HealthCheckRequest{})
		if err != nil {
			t.Fatal(err)
		}
		_, err = stream.Recv()
		md, _ := stream.Header()
		if err != nil {
			md = stream.Trailer()
		}
		if status.Code(err) != want || md.Get("x-ratelimit-limit")[0] != "1" {
			t.Fatalf("got %v with %v, want %s", err, md, want)
		}
	}
	cancel()
	testprog.Eventually(t, "the slot is free", func() bool {
		_, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{})
		return err == nil
	})
}

func TestATurnBeyondTheDeadlineIsRefusedAtOnce(t *testing.T) {
	client := serve(t, sluice.PerHour(1).Using(sluice.LeakyBucket))
	call(t, client, codes.OK)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := client.Check(ctx, &healthpb.HealthCheckRequest{}); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("got %v", err)
	}
}

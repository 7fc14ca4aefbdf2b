package decide

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
)

// GRPCOptions tune a server for many small calls.
func GRPCOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(16 * MaxBody), // far enough above MaxBody for a clear error
		grpc.MaxHeaderListSize(MaxBody),
		grpc.NumStreamWorkers(256), // a worker keeps its grown stack
		// Fixed windows spare a ping for nearly every call.
		grpc.InitialWindowSize(1 << 20), grpc.InitialConnWindowSize(4 << 20),
	}
}

// RegisterEnvoy serves decide.envoy on s. Shutting the returned health service
// down tells Envoy to ask another instance.
func RegisterEnvoy(s *grpc.Server, e *rules.Enforcer, cfg *config.Decide) *health.Server {
	rls.RegisterRateLimitServiceServer(s, &envoyService{door: newDoor(e, cfg, cfg.Envoy)})
	checks := health.NewServer()
	checks.SetServingStatus(rls.RateLimitService_ServiceDesc.ServiceName, healthpb.HealthCheckResponse_SERVING)
	healthpb.RegisterHealthServer(s, checks)
	return checks
}

type envoyService struct {
	rls.UnimplementedRateLimitServiceServer
	*door
}

func (s *envoyService) caller(ctx context.Context) (netip.Addr, error) {
	var addr netip.Addr
	if p, ok := peer.FromContext(ctx); ok {
		if tcp, ok := p.Addr.(*net.TCPAddr); ok {
			addr = clientip.Canonical(tcp.AddrPort().Addr())
		}
	}
	credentials := metadata.ValueFromIncomingContext(ctx, "authorization")
	for _, token := range metadata.ValueFromIncomingContext(ctx, "sluice-token") {
		credentials = append(credentials, "Bearer "+token)
	}
	switch refusal := s.checkCaller(addr, credentials...); {
	case refusal == nil:
		return addr, nil
	case refusal.Status == http.StatusUnauthorized:
		return addr, status.Error(codes.Unauthenticated, refusal.Message)
	default:
		return addr, status.Error(codes.PermissionDenied, refusal.Message)
	}
}

// tracingHeader returns what a call's metadata says of its request's id and trace.
func tracingHeader(ctx context.Context) http.Header {
	return http.Header{
		"X-Request-Id": metadata.ValueFromIncomingContext(ctx, "x-request-id"),
		"Traceparent":  metadata.ValueFromIncomingContext(ctx, "traceparent"),
		"Tracestate":   metadata.ValueFromIncomingContext(ctx, "tracestate"),
	}
}

// ShouldRateLimit decides all the descriptors of a request together.
func (s *envoyService) ShouldRateLimit(ctx context.Context, req *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	caller, err := s.caller(ctx)
	if err != nil {
		return nil, err
	}
	g := s.enforcer.Current()
	requests, refusal := readDescriptors(g, req, caller)
	if refusal != nil {
		return nil, status.Error(codes.InvalidArgument, refusal.Message)
	}
	if g.NamesRequests() {
		header := tracingHeader(ctx)
		for i := range requests {
			requests[i].AskedWith = header
		}
	}
	batch := g.AdmitAll(ctx, requests)
	defer batch.Finish(ctx)
	return respond(&batch)
}

// Empty answers as the decision service does, and decides nothing: what gRPC and
// net/http alone cost. Its arguments are http, grpc or grpc-tuned, and an address.
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"os"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"github.com/sluice/sluice/internal/decide"
)

type service struct {
	rls.UnimplementedRateLimitServiceServer
}

func (service) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, nil
}

func main() {
	l, err := net.Listen("tcp", os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	var options []grpc.ServerOption
	switch os.Args[1] {
	case "http":
		log.Fatal(http.Serve(l, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	case "grpc-tuned":
		options = decide.GRPCOptions()
	}
	s := grpc.NewServer(options...)
	rls.RegisterRateLimitServiceServer(s, service{})
	log.Fatal(s.Serve(l))
}

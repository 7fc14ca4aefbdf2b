package grpclimit_test

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/grpclimit"
)

func Example() {
	lim, _ := sluice.New("api", sluice.PerMinute(1))
	// A server takes it as grpc.ChainUnaryInterceptor(intercept).
	intercept := grpclimit.UnaryServerInterceptor(lim, grpclimit.ByMetadata("x-user"))

	create := func(context.Context, any) (any, error) { return "created", nil }
	for range 2 {
		reply, err := intercept(context.Background(), nil, &grpc.UnaryServerInfo{FullMethod: "/shop.Orders/Create"}, create)
		fmt.Println(reply, status.Code(err))
	}
	// Output:
	// created OK
	// <nil> ResourceExhausted
}

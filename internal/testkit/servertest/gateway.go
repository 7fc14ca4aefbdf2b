// Package servertest runs a policy inside a test, as sluice serve would.
package servertest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/server"
)

// Gateway serves a policy on a free loopback port until the test ends, and
// returns its URL. The policy must not set listen.
func Gateway(t testing.TB, policy string) string {
	t.Helper()
	return Start(t, "listen: 127.0.0.1:0\n"+policy).URL(server.Gateway)
}

// Running is a policy that is being served.
type Running struct {
	*server.Server
	Policy *config.Policy
	// Stop begins the drain, and does not wait for it.
	Stop func()
}

// Start serves a policy on the listeners that it names, until the test ends.
func Start(t testing.TB, policy string) Running {
	t.Helper()
	p, err := config.Parse("policy.yaml", []byte(policy), config.Options{Serve: true})
	if err != nil {
		t.Fatal(err)
	}
	p.Files = nil // there is none to watch
	ctx, stop := context.WithCancel(context.Background())
	s, err := server.Listen(ctx, p, server.Options{Log: slog.New(server.Throttle(slog.NewTextHandler(t.Output(), nil)))})
	if err != nil {
		stop()
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return Running{s, p, stop}
}

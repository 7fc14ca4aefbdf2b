// Package servertest runs a policy inside a test, as sluice serve would.
package servertest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/server"
)

// Gateway serves a policy on a free loopback port until the test ends, and
// returns its URL. The policy must not set listen.
func Gateway(t testing.TB, policy string) string {
	t.Helper()
	p, err := config.Parse("policy.yaml", []byte("listen: 127.0.0.1:0\n"+policy), config.Options{Serve: true})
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
	return s.URL(server.Gateway)
}

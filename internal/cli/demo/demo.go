// Package demo runs the real gateway in front of a small built-in API.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/server"
)

var (
	//go:embed policy.yaml
	policy []byte
	// guide is what the user is told. A test runs each line of it that holds curl.
	//go:embed guide.txt
	guide string
)

// Options say where the demo listens and writes.
type Options struct {
	Listen, Admin config.Address
	// Traffic has simulated visitors call the gateway.
	Traffic bool
	Out     io.Writer
	Log     *slog.Logger
}

// Run serves the demo until ctx ends. Its records are in a temporary folder until then.
func Run(ctx context.Context, options Options) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	api := &http.Server{Handler: newAPI()}
	running.Go(func() { _ = api.Serve(listener) }) // a failure shows as a 502
	defer api.Close()

	dataDir, err := os.MkdirTemp("", "sluice-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)

	values := map[string]string{"LISTEN": string(options.Listen), "ADMIN": string(options.Admin), "UPSTREAM": "http://" + listener.Addr().String()}
	p, err := config.Parse("demo", policy, config.Options{Serve: true, DataDir: dataDir, Env: func(name string) (string, bool) {
		value, ok := values[name]
		return value, ok
	}})
	if err != nil {
		return err
	}
	s, err := server.Listen(ctx, p, server.Options{Log: options.Log})
	if err != nil {
		return err
	}
	if options.Traffic {
		visits, stop := context.WithCancel(ctx)
		defer stop()
		running.Go(func() { driveTraffic(visits, s.URL(server.Gateway)) })
	}
	_, err = strings.NewReplacer("{gateway}", s.URL(server.Gateway), "{admin}", s.URL(server.Admin)).WriteString(options.Out, guide)
	return errors.Join(err, s.Run(ctx))
}

package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/sluice/sluice/internal/decide"
	"github.com/sluice/sluice/internal/gateway/fastpath"
	"github.com/sluice/sluice/internal/policy/config"
)

// The names of the listeners that answer with decisions.
const (
	Decide = "decide"
	Envoy  = "envoy"
)

func (s *Server) openDecide() error {
	cfg := s.policy.Decide
	if cfg == nil {
		return nil
	}
	secure, err := s.loadMutualTLS(cfg.TLS)
	if err == nil && cfg.Listen != "" {
		handler := decide.Handler(s.enforcer, cfg)
		err = s.openHTTP(&endpoint{name: Decide, address: cfg.Listen, tls: secure.Clone(), fast: fastpath.Adapt(handler)}, handler)
	}
	if err != nil || cfg.Envoy == "" {
		return err
	}
	e := &endpoint{name: Envoy, address: cfg.Envoy, tls: secure}
	if err := s.open(e); err != nil {
		return err
	}
	options := append(decide.GRPCOptions(), grpc.ConnectionTimeout(s.policy.HeaderTimeout))
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	server := grpc.NewServer(options...)
	e.service, e.onDrain = grpcService{server}, decide.RegisterEnvoy(server, s.enforcer, cfg).Shutdown
	return nil
}

func (s *Server) loadMutualTLS(files *config.MutualTLS) (*tls.Config, error) {
	if files == nil {
		return nil, nil
	}
	secure, err := loadTLS(&files.TLS, s.Log)
	if err != nil || files.ClientCA == "" {
		return secure, err
	}
	authority, err := os.ReadFile(string(files.ClientCA))
	if err != nil {
		return nil, fmt.Errorf("cannot read decide.tls.client_ca: %w", err)
	}
	secure.ClientAuth, secure.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !secure.ClientCAs.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("decide.tls.client_ca: %s holds no certificate; it must be a PEM file", files.ClientCA)
	}
	return secure, nil
}

type grpcService struct{ *grpc.Server }

func (g grpcService) Shutdown(ctx context.Context) error {
	cutOff := context.AfterFunc(ctx, g.Stop)
	g.GracefulStop()
	if !cutOff() {
		return ctx.Err()
	}
	return nil
}

package redisstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/sluice/sluice/internal/store/redisurl"
)

// A dialFunc opens a connection to a server.
type dialFunc func(ctx context.Context, network, addr string) (net.Conn, error)

// newTLSDialer reads the URL's certificates, and returns a dialer that uses them.
func newTLSDialer(u *redisurl.URL, timeout time.Duration) (dialFunc, error) {
	base, err := loadTLSConfig(u)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		names := certificateNames(u, addr)
		config := base.Clone()
		config.ServerName = names[0]
		if len(names) > 1 {
			// crypto/tls checks one name only. verifyAnyName does the same for several.
			config.InsecureSkipVerify = true
			config.VerifyConnection = func(state tls.ConnectionState) error {
				return verifyAnyName(state.PeerCertificates, base.RootCAs, names)
			}
		}
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: config}
		return dialer.DialContext(ctx, network, addr)
	}, nil
}

// certificateNames are the names of which the certificate of the server at addr
// must have one. Cluster nodes and Sentinels often announce IP addresses, though
// the certificate is for the host name in the URL.
func certificateNames(u *redisurl.URL, addr string) []string {
	if u.ServerName != "" {
		return []string{u.ServerName}
	}
	host, _, _ := net.SplitHostPort(addr)
	if net.ParseIP(host) == nil {
		return []string{host}
	}
	var names []string
	for _, configured := range u.Addrs {
		name, _, _ := net.SplitHostPort(configured)
		if net.ParseIP(name) == nil {
			names = append(names, name)
		}
	}
	return append(names, host)
}

// verifyAnyName checks that the chain leads to one of the roots, and that its first
// certificate is for one of the names. Nil roots are those of the system.
func verifyAnyName(chain []*x509.Certificate, roots *x509.CertPool, names []string) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	var err error
	for _, name := range names {
		options.DNSName = name
		if _, err = chain[0].Verify(options); err == nil {
			return nil
		}
	}
	return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
}

func loadTLSConfig(u *redisurl.URL) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if u.CAFile != "" {
		pem, err := os.ReadFile(u.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no certificate in PEM form", u.CAFile)
		}
	}
	if u.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(u.CertFile, u.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/policy/config"
)

// rereadEvery is how soon a renewed certificate is noticed.
const rereadEvery = 10 * time.Second

// loadTLS returns the settings for serving files' certificate, or nil for nil.
func loadTLS(files *config.TLS, log *slog.Logger) (*tls.Config, error) {
	if files == nil {
		return nil, nil
	}
	c := &certificate{files: *files, log: log}
	if err := c.read(); err != nil {
		return nil, err
	}
	return &tls.Config{GetCertificate: c.get}, nil
}

// A certificate follows its files, since those are renewed every few weeks.
type certificate struct {
	files config.TLS
	log   *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
}

func (c *certificate) read() error {
	c.readAt = time.Now()
	pair, err := tls.LoadX509KeyPair(string(c.files.Cert), string(c.files.Key))
	if err != nil {
		return fmt.Errorf("cannot use the certificate %s with the key %s: %w; both must be PEM files, and a pair", c.files.Cert, c.files.Key, err)
	}
	c.current = &pair
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) >= rereadEvery {
		if err := c.read(); err != nil {
			c.log.Warn("the old certificate stays in use", "error", err)
		}
	}
	return c.current, nil
}

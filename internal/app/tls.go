package app

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"

	"tideline/internal/fault"
)

// rereadEvery is how soon a renewed certificate is served.
const rereadEvery = time.Minute

// loadCertificate gives nil if there is none.
func loadCertificate(certFile, keyFile string, log *slog.Logger) (*certificate, error) {
	if certFile == "" {
		return nil, nil
	}
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	return c, c.reload(time.Now())
}

func (c *certificate) reload(now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.read(now); err != nil {
		return fault.New(fault.BadRequest, "cannot load the server's certificate: %v", err).
			WithHint("tls_cert and tls_key must name a certificate and its unencrypted key, in PEM form.")
	}
	return nil
}

func (c *certificate) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.at(time.Now()), nil },
	}
}

// A certificate follows its files, so that a renewal needs no restart.
type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
}

func (c *certificate) read(now time.Time) error {
	c.readAt = now
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err == nil {
		c.current = &pair
	}
	return err
}

func (c *certificate) at(now time.Time) *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.readAt) >= rereadEvery {
		if err := c.read(now); err != nil {
			c.log.Warn("keeping the certificate that was read before", "error", err)
		}
	}
	return c.current
}

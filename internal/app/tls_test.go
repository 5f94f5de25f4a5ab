package app

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tideline/internal/config"
)

// writeCertificate puts a new self-signed certificate and its key into one file.
func writeCertificate(t *testing.T, path string) *x509.Certificate {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	parsed, _ := x509.ParseCertificate(der)
	if err := errors.Join(err, os.WriteFile(path, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestACertificateTurnsOnHTTPS(t *testing.T) {
	c, log := config.Default(), slog.New(slog.DiscardHandler)
	file := filepath.Join(t.TempDir(), "server.pem")
	c.Data, c.Listen, c.TLSCert, c.TLSKey = t.TempDir(), "127.0.0.1:0", file, file
	if _, err := Open(c, log); err == nil || !strings.Contains(err.Error(), file) {
		t.Fatalf("a missing certificate gave %v", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(writeCertificate(t, file))
	a, err := Open(c, log)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := a.Listen()
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- errors.Join(a.Serve(ctx, listener), a.Close()) }()

	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	if response, err := client.Get(a.URL(listener) + "/livez"); err != nil {
		t.Error(err)
	} else if response.Body.Close(); response.StatusCode != http.StatusOK || response.ProtoMajor != 2 {
		t.Errorf("%s over %s", response.Status, response.Proto)
	}
	client.CloseIdleConnections()
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}

func TestARenewedCertificateIsServedAndABrokenOneIsNot(t *testing.T) {
	file, now := filepath.Join(t.TempDir(), "server.pem"), time.Now()
	c := &certificate{certFile: file, keyFile: file, log: slog.New(slog.DiscardHandler)}
	first := writeCertificate(t, file)
	if err := errors.Join(c.read(now), os.WriteFile(file, []byte("half written"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if !c.at(now.Add(rereadEvery)).Leaf.Equal(first) {
		t.Error("a broken file replaced the certificate")
	}
	if second := writeCertificate(t, file); !c.at(now.Add(2 * rereadEvery)).Leaf.Equal(second) {
		t.Error("the renewed certificate is not served")
	}
}

package trino

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"tideline/internal/engine/enginetest"
	"tideline/internal/engine/trino/trinotest"
	"tideline/internal/fault"
)

const (
	password = "s3cr3t p@ss/word"
	token    = "header.s3cr3t.signature"
	whoAmI   = "SELECT current_user AS who FROM tpch.tiny.region LIMIT 1"
)

var quiet = log.New(io.Discard, "", 0)

// toTrino passes requests on to the real Trino, which then names its own address in its replies.
func toTrino(t testing.TB) *httputil.ReverseProxy {
	_, host, _ := strings.Cut(trinotest.URL(t), "@")
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return &httputil.ReverseProxy{Transport: transport, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "http", host, ""
		r.Out.Header.Del("Authorization")
	}}
}

func sourceAt(s *httptest.Server) string { return "trino://ann@" + s.Listener.Addr().String() }

// gate is a TLS front for the real Trino. It wants the password, the token or a client certificate.
type gate struct {
	*httptest.Server
	certFile, keyFile string
	paged             atomic.Bool // whether a page of a running query came through
}

func newGate(t *testing.T) *gate {
	g, trino := &gate{}, toTrino(t)
	g.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := r.BasicAuth()
		if given != password && r.Header.Get("Authorization") != "Bearer "+token && len(r.TLS.PeerCertificates) == 0 {
			// A careless server repeats what it was sent.
			http.Error(w, "Refused: "+given+" "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		if strings.Contains(r.URL.Path, "/executing/") {
			g.paged.Store(true)
		}
		trino.ServeHTTP(w, r)
	}))
	g.Config.ErrorLog, g.TLS = quiet, &tls.Config{ClientAuth: tls.RequestClientCert}
	g.StartTLS()
	t.Cleanup(g.Close)
	key, err := x509.MarshalPKCS8PrivateKey(g.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	g.certFile, g.keyFile = pemFile(t, "CERTIFICATE", g.Certificate().Raw), pemFile(t, "PRIVATE KEY", key)
	return g
}

func pemFile(t *testing.T, kind string, der []byte) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func signsIn(t *testing.T, c Config, user string) {
	t.Helper()
	if r, _ := enginetest.Fetch(t, open(t, c), enginetest.Query(whoAmI)); string(r.Rows[0].At(0)) != user {
		t.Errorf("signed in as %s", r.JSON(0, 0))
	}
}

// isRefused wants an error that is not worth a retry, points at the remedy and holds no secret.
func isRefused(t *testing.T, c Config, hint string) {
	t.Helper()
	stats, err := open(t, c).Run(t.Context(), enginetest.Query(whoAmI), &enginetest.Result{})
	f := fault.From(err)
	if f == nil || f.Code != fault.SourceUnavailable || f.Transient || !strings.Contains(f.Hint, hint) || !stats.Known {
		t.Fatalf("got %#v and %+v, want a hint about %q", f, stats, hint)
	}
	if text := fmt.Sprintf("%#v", f); strings.Contains(text, "s3cr3t") || strings.Contains(text, basic("ann", c.Password)) {
		t.Errorf("a secret is in %s", text)
	}
}

func TestEachWayOfSigningInWorksThroughATLSFront(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	source := sourceAt(g.Server)
	for _, c := range []Config{
		{URL: source, Password: password},
		{URL: strings.Replace(source, "ann", "ann:s3cr3t%20p%40ss%2Fword", 1)},
		{URL: source, AccessToken: token + "\n", ServerName: "example.com"},
		{URL: source, CertFile: g.certFile, KeyFile: g.keyFile},
	} {
		c.CAFile = g.certFile
		signsIn(t, c, "ann")
		if !g.paged.Swap(false) {
			t.Error("the pages were fetched around the TLS front")
		}
	}
}

func TestAFailedSignInNamesTheRemedyAndNoSecret(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	source := sourceAt(g.Server)
	isRefused(t, Config{URL: source, CAFile: g.certFile, Password: "wrong s3cr3t"}, "password")
	isRefused(t, Config{URL: source, CAFile: g.certFile, AccessToken: "wrong.s3cr3t"}, "token")
	isRefused(t, Config{URL: source, Password: password}, "CA file")
	isRefused(t, Config{URL: source, Password: password, CAFile: g.certFile, ServerName: "other.invalid"}, "server name")
	isRefused(t, Config{URL: source}, "TLS")

	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a password went out in the clear") }))
	defer plain.Close()
	isRefused(t, Config{URL: sourceAt(plain), Password: password}, "does not speak TLS")
}

func TestAProxyCarriesTheConnection(t *testing.T) {
	t.Parallel()
	g, trino := newGate(t), toTrino(t)
	var carried atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+basic("bob", "s3cr3t") {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if carried.Store(true); r.Method == http.MethodConnect {
			tunnel(w, g.Listener.Addr().String())
		} else {
			trino.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	for _, c := range []Config{{URL: sourceAt(g.Server), Password: password, CAFile: g.certFile}, {URL: sourceAt(g.Server)}} {
		c.Proxy = "http://bob:s3cr3t@" + proxy.Listener.Addr().String()
		if signsIn(t, c, "ann"); !carried.Swap(false) {
			t.Error("the proxy was not used")
		}
		c.Proxy = strings.Replace(c.Proxy, "s3cr3t", "s3cr3t2", 1)
		isRefused(t, c, "proxy URL")
	}
}

func tunnel(w http.ResponseWriter, target string) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer near.Close()
		_, _ = io.Copy(near, far)
	}()
	_, _ = io.Copy(far, near)
}

func TestARealSecureTrinoAcceptsItsPasswordAndToken(t *testing.T) {
	t.Parallel()
	dir := trinotest.SecureDir(t)
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(text))
	}
	source, ca := read("url"), filepath.Join(dir, "secrets", "ca.pem")
	withPassword := Config{URL: source, CAFile: ca, Password: read("secrets/password")}
	signsIn(t, withPassword, "tideline")
	signsIn(t, Config{URL: strings.Replace(source, "tideline@", "", 1), CAFile: ca, AccessToken: read("secrets/token")}, "tideline")
	isRefused(t, Config{URL: source, CAFile: ca, Password: "wrong s3cr3t"}, "password")
	isRefused(t, Config{URL: source, CAFile: ca, AccessToken: token}, "token")
	isRefused(t, Config{URL: source, CAFile: ca}, "password")

	// The cancel and the final figures need the credentials too.
	if stats, _, err := runMany(t, withPassword, func() error { return errEnough }); !errors.Is(err, errEnough) || !stats.Known || stats.Rows == 0 {
		t.Errorf("a stopped query gave %+v, %v", stats, err)
	}
}

package trinotest

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// Gateway is a small balancer over the plain and the secure Trino. Like Trino
// Gateway, it sends each new statement to either cluster, and routes later
// requests by the query id in their path, never by transaction.
type Gateway struct {
	URL string // of a source

	clusters [2]http.Handler
	mu       sync.Mutex
	placed   map[string]int // by query id
	sent     [2][]string
}

var (
	queryID = regexp.MustCompile(`\d+_\d+_\d+_\w+`)
	isQuery = regexp.MustCompile(`^(WITH|SELECT)\b`)
)

// NewGateway starts a gateway. It admits only queries, as a resource group may.
func NewGateway(t testing.TB) *Gateway {
	t.Helper()
	plain, err := url.Parse(URL(t))
	if err != nil {
		t.Fatal(err)
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(SecureDir(t), name))
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(text))
	}
	secure, err := url.Parse(read("url"))
	if err != nil {
		t.Fatal(err)
	}
	roots, password := x509.NewCertPool(), read("secrets/password")
	roots.AppendCertsFromPEM([]byte(read("secrets/ca.pem")))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	t.Cleanup(transport.CloseIdleConnections)

	g := &Gateway{placed: map[string]int{}}
	for i, rewrite := range []func(*httputil.ProxyRequest){
		func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: plain.Host}) },
		func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: secure.Host})
			r.Out.SetBasicAuth(secure.User.Username(), password)
		},
	} {
		g.clusters[i] = &httputil.ReverseProxy{Transport: transport, Rewrite: rewrite, ErrorLog: log.New(io.Discard, "", 0)}
	}
	server := httptest.NewServer(http.HandlerFunc(g.route))
	t.Cleanup(server.Close)
	g.URL = "trino://" + secure.User.Username() + "@" + server.Listener.Addr().String()
	return g
}

func (g *Gateway) route(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		g.mu.Lock()
		cluster := g.placed[queryID.FindString(r.URL.Path)]
		g.mu.Unlock()
		g.clusters[cluster].ServeHTTP(w, r)
		return
	}
	sql, _ := io.ReadAll(r.Body)
	if !isQuery.Match(sql) {
		http.Error(w, "only queries are admitted", http.StatusForbidden)
		return
	}
	g.mu.Lock()
	// 0, 1, 0, 0, 1, 0: strict turns would give every second statement to the same cluster.
	cluster := (len(g.sent[0]) + len(g.sent[1])) % 3 % 2
	g.sent[cluster] = append(g.sent[cluster], string(sql))
	g.mu.Unlock()

	r.Body = io.NopCloser(strings.NewReader(string(sql)))
	r.Header.Del("Accept-Encoding")
	reply := httptest.NewRecorder()
	g.clusters[cluster].ServeHTTP(reply, r)
	g.mu.Lock()
	g.placed[queryID.FindString(reply.Body.String())] = cluster
	g.mu.Unlock()
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

// Sent returns the statements that each cluster has been given.
func (g *Gateway) Sent() [2][]string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sent
}

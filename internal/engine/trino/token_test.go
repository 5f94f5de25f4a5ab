package trino

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"tideline/internal/engine/enginetest"
	"tideline/internal/engine/trino/trinotest"
)

// serveTLS starts the handler, and returns settings that reach and trust it.
func serveTLS(t *testing.T, h http.Handler) Config {
	server := httptest.NewTLSServer(h)
	t.Cleanup(server.Close)
	return Config{URL: sourceAt(server), CAFile: pemFile(t, "CERTIFICATE", server.Certificate().Raw)}
}

// expiringTrino takes only the token "s3cr3t.N", where N goes up in the middle of each query.
func expiringTrino(t *testing.T, n *atomic.Int32, expired func()) Config {
	trino := oneRow
	trino.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if given := r.Header.Get("Authorization"); given != fmt.Sprint("Bearer s3cr3t.", n.Load()) {
			http.Error(w, "JWT expired: "+given, http.StatusUnauthorized)
			return true
		}
		if strings.HasSuffix(r.URL.Path, "/0") {
			n.Add(1)
			expired()
		}
		return false
	}
	return serveTLS(t, trino)
}

func TestATokenFileIsReadAgainInTheMiddleOfAQuery(t *testing.T) {
	t.Parallel()
	var n atomic.Int32
	path := filepath.Join(t.TempDir(), "token")
	write := func() {
		if err := os.WriteFile(path, fmt.Appendf(nil, "\ufeffs3cr3t.%d\r\n", n.Load()), 0o600); err != nil {
			t.Error(err)
		}
	}
	write()
	c := expiringTrino(t, &n, write)
	c.AccessTokenFile = path
	e := open(t, c)
	enginetest.Fetch(t, e, enginetest.Query("SELECT n"))

	n.Add(1) // and nobody renews the file
	isRefused(t, c, "token")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	_, err := e.Describe(t.Context(), enginetest.Query("SELECT n"))
	wantTransient(t, err, path)
}

// oauthServer grants the token that it is given, and counts its grants.
func oauthServer(t *testing.T, grants *atomic.Int32, token func() string) (OAuth, string) {
	c := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, secret, _ := r.BasicAuth()
		asked := strings.Join([]string{id, secret, r.FormValue("grant_type"), r.FormValue("scope"), r.FormValue("audience")}, " ")
		if asked != "tideline s3cr3t client_credentials trino lake" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, r.Form.Encode())
		} else if token := token(); token == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			grants.Add(1)
			fmt.Fprintf(w, `{"access_token": %q, "expires_in": 3600}`, token)
		}
	}))
	return OAuth{
		TokenURL: strings.Replace(c.URL, "trino://ann@", "https://", 1), ClientID: "tideline", ClientSecret: "s3cr3t",
		Scopes: []string{"trino"}, Params: map[string]string{"audience": "lake"},
	}, c.CAFile
}

func TestAnOAuthTokenIsKeptUntilTrinoRefusesIt(t *testing.T) {
	t.Parallel()
	var n, grants, outage atomic.Int32
	// The token server is down for two requests just as the token expires.
	c := expiringTrino(t, &n, func() { outage.Store(2) })
	c.OAuth, _ = oauthServer(t, &grants, func() string {
		if outage.Add(-1) >= 0 {
			return ""
		}
		return fmt.Sprint("s3cr3t.", n.Load())
	})
	e := open(t, c)
	enginetest.Fetch(t, e, enginetest.Query("SELECT n"))
	n.Add(1) // so that a statement's POST is refused, and sent again
	if r, _ := enginetest.Fetch(t, e, enginetest.Query("SELECT n")); len(r.Rows) != 1 || grants.Load() != 4 {
		t.Errorf("%d rows, with %d grants for 4 tokens", len(r.Rows), grants.Load())
	}
	c.OAuth.ClientSecret = "wrong s3cr3t"
	isRefused(t, c, "oauth_client_secret")
}

func TestARealSecureTrinoAcceptsATokenFromAFileAndFromOAuth(t *testing.T) {
	t.Parallel()
	dir := trinotest.SecureDir(t)
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	tokenFile, ca := filepath.Join(dir, "secrets", "token"), filepath.Join(dir, "secrets", "ca.pem")
	source, jwt := strings.Replace(read(filepath.Join(dir, "url")), "tideline@", "", 1), read(tokenFile)
	signsIn(t, Config{URL: source, CAFile: ca, AccessTokenFile: tokenFile}, "tideline")

	oauth, oauthCA := oauthServer(t, new(atomic.Int32), func() string { return jwt })
	if err := os.WriteFile(oauthCA, []byte(read(oauthCA)+read(ca)), 0o600); err != nil {
		t.Fatal(err)
	}
	signsIn(t, Config{URL: source, CAFile: oauthCA, OAuth: oauth}, "tideline")
}

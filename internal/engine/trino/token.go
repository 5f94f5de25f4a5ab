package trino

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"tideline/internal/fault"
)

// OAuth holds the settings of OAuth 2.0's client credentials grant.
type OAuth struct {
	TokenURL     string
	ClientID     string
	ClientSecret string
	Scopes       []string
	Params       map[string]string // more fields of the token request, such as audience
}

func (o OAuth) given() bool {
	return cmp.Or(o.TokenURL, o.ClientID, o.ClientSecret) != "" || len(o.Scopes)+len(o.Params) > 0
}

// tokenSource returns the bearer token for one request. refused is a token that
// Trino has just turned down, or empty.
type tokenSource func(ctx context.Context, refused string) (string, error)

func (c Config) tokenSource(timeout time.Duration) (tokenSource, error) {
	switch {
	case c.AccessToken != "":
		return func(context.Context, string) (string, error) { return strings.TrimSpace(c.AccessToken), nil }, nil
	case c.AccessTokenFile != "":
		const hint = "access_token_file must name a file that holds one token and nothing else."
		if _, err := readToken(c.AccessTokenFile); err != nil {
			return nil, badConfig(err.Error(), hint)
		}
		return func(context.Context, string) (string, error) {
			token, err := readToken(c.AccessTokenFile)
			if err != nil { // it may be in the middle of being rewritten
				return "", tokenUnavailable{transient(fault.New(fault.SourceUnavailable, "%v", err).WithHint(hint))}
			}
			return token, nil
		}, nil
	case c.OAuth.given():
		return c.oauthTokens(timeout)
	}
	return nil, nil
}

func readToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the Trino source's token file: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return "", fmt.Errorf("the Trino source's token file, %s, does not hold a token", path)
	}
	return token, nil
}

// tokenUnavailable is a passing failure to get a token. It poses as a timeout,
// so that the driver asks for the page again and the running query is kept.
type tokenUnavailable struct{ cause *fault.Error }

func (t tokenUnavailable) Error() string { return t.cause.Error() }
func (t tokenUnavailable) Unwrap() error { return t.cause }
func (tokenUnavailable) Timeout() bool   { return true }
func (tokenUnavailable) Temporary() bool { return true }

func (c Config) oauthTokens(timeout time.Duration) (tokenSource, error) {
	o := c.OAuth
	if o.TokenURL == "" || o.ClientID == "" || o.ClientSecret == "" {
		return nil, badConfig("the Trino source's OAuth settings are incomplete",
			"Give oauth_token_url, oauth_client_id and oauth_client_secret.")
	}
	server, err := url.Parse(o.TokenURL)
	if err != nil || server.Hostname() == "" || server.Scheme != "https" && (server.Scheme != "http" || !isLoopback(server.Hostname())) {
		return nil, badConfig("the Trino source's oauth_token_url is not an https URL",
			"Write it as https://login.example.com/oauth2/token.")
	}
	httpClient, err := c.oauthClient(server, timeout)
	if err != nil {
		return nil, err
	}
	grant := &clientcredentials.Config{
		TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret, Scopes: o.Scopes, EndpointParams: url.Values{},
	}
	for name, value := range o.Params {
		grant.EndpointParams.Set(name, value)
	}
	// The library's own cache cannot drop a refused token, or follow a request's context.
	var cached atomic.Pointer[oauth2.Token]
	return func(ctx context.Context, refused string) (string, error) {
		if token := cached.Load(); token.Valid() && token.AccessToken != refused {
			return token.AccessToken, nil
		}
		token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, httpClient))
		if err != nil {
			return "", oauthFault(server.Host, err)
		}
		cached.Store(token)
		return token.AccessToken, nil
	}, nil
}

// oauthClient trusts the system's certificates and the source's CA file, since
// the token server may be a public one or the company's.
func (c Config) oauthClient(server *url.URL, timeout time.Duration) (*http.Client, error) {
	proxy, err := c.proxy(server)
	if err != nil {
		return nil, err
	}
	roots, _ := x509.SystemCertPool()
	roots = cmp.Or(roots, x509.NewCertPool())
	if pem, err := os.ReadFile(c.CAFile); err == nil { // tlsConfig has checked it
		roots.AppendCertsFromPEM(pem)
	}
	return &http.Client{
		Timeout: timeout,
		Transport: &http.Transport{
			Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
		},
		// A redirect would carry the secret to another address.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

func oauthFault(host string, err error) error {
	failed := func(cause string) *fault.Error {
		return fault.New(fault.SourceUnavailable, "the OAuth server at %s gave no token for Trino: %s", host, cause)
	}
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The reply's body is left out, as it may repeat the request.
		f := failed(strings.TrimSpace("HTTP " + reply.Response.Status + " " + reply.ErrorCode))
		if status := reply.Response.StatusCode; status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			return f.WithHint("Check the source's oauth_token_url, oauth_client_id, oauth_client_secret and oauth_scopes.")
		}
		return tokenUnavailable{transient(f.WithHint("This may pass. Check that the OAuth server is running."))}
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return failed(err.Error()).WithHint("Add the CA that signed the OAuth server's certificate to the source's ca_file.")
	}
	return tokenUnavailable{transient(failed(err.Error()).WithHint("Check oauth_token_url, and that the OAuth server is running."))}
}

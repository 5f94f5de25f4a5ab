package trino

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"tideline/internal/fault"
)

// Config says where a Trino is and how to sign in. A password, a token or any
// extra credential or TLS setting turns TLS on, as does port 443, so no secret travels in the clear.
type Config struct {
	URL         string // trino://user@host:port/catalog/schema; all but the host is optional
	Password    string // overrides one in the URL
	AccessToken string // a JWT
	// AccessTokenFile holds a JWT that something else renews. It is read for every request.
	AccessTokenFile string
	OAuth           OAuth

	TLS        bool
	CAFile     string // PEM certificates to trust instead of the system's
	CertFile   string // a PEM client certificate
	KeyFile    string // its key
	ServerName string // the name on the server's certificate, if not the URL's host

	// Proxy is an http, https or socks5 URL, or "environment" to follow
	// HTTPS_PROXY and its kin. Empty means none, whatever the environment says.
	Proxy string
	// Session holds session properties, such as query_max_run_time.
	Session map[string]string
	// Roles maps a catalog, or "system", to a role, ALL or NONE.
	Roles            map[string]string
	ClientTags       []string          // for resource groups to match
	ExtraCredentials map[string]string // passed on to connectors
	Headers          map[string]string // sent with every request
	PathPrefix       string            // where a proxy serves Trino, such as /trino
	// StallTimeout is how long a connection may stay silent; by default a minute.
	// A working Trino answers every second, however long the query takes. A page
	// that fails is asked for again for twice this time.
	StallTimeout time.Duration
}

const (
	clientName   = "tideline"
	defaultStall = time.Minute
)

// address is what a source's URL says.
type address struct {
	origin          url.URL // the scheme, host and port alone
	prefix          string  // of every path; empty, or like /trino
	user, password  string
	catalog, schema string
}

// badConfig never quotes a URL, which may hold a password.
func badConfig(message, hint string) error {
	return fault.New(fault.BadRequest, "%s", message).WithHint("%s", hint)
}

func (c Config) address() (address, error) {
	const form = "Write it as trino://user@host:8080/catalog/schema, with any special character percent-encoded."
	u, err := url.Parse(strings.TrimSpace(c.URL))
	if err != nil || u.Scheme != "trino" || u.Hostname() == "" || strings.Contains(u.EscapedPath(), "@") || u.Fragment != "" {
		return address{}, badConfig("the Trino source's URL is malformed", form)
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return address{}, badConfig("the port in the Trino source's URL is over 65535", form)
	}
	if u.RawQuery != "" {
		return address{}, badConfig("a Trino source's URL takes no parameters",
			"Put TLS, password, token, proxy and session settings in the config file.")
	}
	a := address{user: u.User.Username()}
	// Trino's names have no case, but in a session it takes only small letters.
	a.catalog, a.schema, _ = strings.Cut(strings.ToLower(strings.Trim(u.Path, "/")), "/")
	if strings.Contains(a.schema, "/") {
		return address{}, badConfig("the Trino source's URL has more than a catalog and a schema in its path",
			form+" If a proxy serves Trino under a path, set path_prefix.")
	}
	inURL, _ := u.User.Password()
	a.password = cmp.Or(c.Password, inURL)
	signIns := 0
	for _, given := range []bool{a.password != "", c.AccessToken != "", c.AccessTokenFile != "", c.OAuth.given()} {
		if given {
			signIns++
		}
	}
	switch {
	case signIns > 1:
		return address{}, badConfig("the Trino source has more than one of a password, access_token, access_token_file and OAuth settings",
			"Give one of them.")
	case strings.ContainsFunc(strings.TrimSpace(c.AccessToken)+a.user+u.Path, unicode.IsControl):
		return address{}, badConfig("the Trino source's token or URL has a line break or another control character", "Remove it.")
	case a.password != "" && a.user == "":
		return address{}, badConfig("the Trino source has a password but no user", form)
	case a.user == "" && signIns == 0 && c.CertFile == "": // a token or a certificate names the user itself
		a.user = clientName
	}
	scheme, port := "http", "8080"
	if c.TLS || u.Port() == "443" || signIns > 0 || len(c.ExtraCredentials) > 0 || cmp.Or(c.CAFile, c.CertFile, c.ServerName) != "" {
		scheme, port = "https", "443"
	}
	a.origin = url.URL{Scheme: scheme, Host: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}
	if prefix := strings.Trim(c.PathPrefix, "/"); prefix != "" {
		a.prefix = "/" + prefix
		if strings.ContainsAny(prefix, ":?#") {
			return address{}, badConfig("the Trino source's path_prefix is not a path", "Give only the path, such as /trino.")
		}
	}
	return a, nil
}

func (c Config) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: c.ServerName, MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		const hint = "Name a file of certificates in PEM form."
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, badConfig("cannot read the Trino source's CA file: "+err.Error(), hint)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, badConfig("the Trino source's CA file, "+c.CAFile+", holds no certificate", hint)
		}
	}
	if c.CertFile != "" || c.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, cmp.Or(c.KeyFile, c.CertFile))
		if err != nil {
			return nil, badConfig("cannot load the Trino source's client certificate: "+err.Error(),
				"Name both the certificate and its unencrypted key, in PEM form.")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// proxy returns the proxy through which origin is reached, or nil.
func (c Config) proxy(origin *url.URL) (*url.URL, error) {
	var u *url.URL
	var err error
	switch c.Proxy {
	case "":
	case "environment":
		u, err = http.ProxyFromEnvironment(&http.Request{URL: origin})
	default:
		u, err = url.Parse(c.Proxy)
	}
	if err != nil || u != nil && (u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" ||
		!slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme)) {
		return nil, badConfig("the Trino source's proxy is malformed",
			`Write it as http://host:3128, https://host:3128 or socks5://host:1080, or as "environment".`)
	}
	return u, nil
}

// ownHeaders maps the headers that may not be set by hand to the remedy.
var ownHeaders = map[string]string{
	"Authorization":               "Set password, access_token, access_token_file or the OAuth settings.",
	"X-Trino-User":                "Put the user in the source's URL.",
	"X-Trino-Catalog":             "Put the catalog in the source's URL.",
	"X-Trino-Schema":              "Put the schema in the source's URL.",
	"X-Trino-Session":             "Set session.",
	"X-Trino-Role":                "Set roles.",
	"X-Trino-Client-Tags":         "Set client_tags.",
	"X-Trino-Extra-Credential":    "Set extra_credentials.",
	"X-Trino-Time-Zone":           "Set timezone in the definition.",
	"X-Trino-Transaction-Id":      "Remove it.",
	"X-Trino-Client-Capabilities": "Remove it.",
	"X-Trino-Query-Data-Encoding": "Remove it.",
	"Accept-Encoding":             "Remove it.",
	"Content-Length":              "Remove it.",
	"Host":                        "Put the host in the source's URL.",
}

func (c Config) headers() (http.Header, error) {
	headers := http.Header{}
	for name, value := range c.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, badConfig("one of the Trino source's headers is malformed",
				"Write each on one line, as in X-Trino-Routing-Group: etl.")
		}
		if remedy, own := ownHeaders[http.CanonicalHeaderKey(name)]; own {
			return nil, badConfig("the Trino source sets the header "+name+", which Tideline sets itself", remedy)
		}
		headers.Set(name, value)
	}
	return headers, nil
}

func basic(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

package trino

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	driver "github.com/trinodb/trino-go-client/trino"

	"tideline/internal/fault"
)

// maxReply bounds memory. Trino aims at pages of 1 MiB, but never splits a row.
const maxReply = 256 << 20

// submitTimeout is how long a statement is sent again to a Trino that is too
// busy to take it. No work is at stake yet, and someone may be waiting.
const submitTimeout = 5 * time.Second

// client sends every request to one Trino. It alone holds the credentials.
type client struct {
	address
	transport *http.Transport
	stall     time.Duration
	headers   http.Header
	tokens    tokenSource    // nil if the source signs in without a token
	cookies   http.CookieJar // nil outside a statement
	secrets   []string
}

func newClient(c Config) (*client, error) {
	a, err := c.address()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	proxy, err := c.proxy(&a.origin)
	if err != nil {
		return nil, err
	}
	headers, err := c.headers()
	if err != nil {
		return nil, err
	}
	stall := cmp.Or(max(c.StallTimeout, 0), defaultStall)
	tokens, err := c.tokenSource(stall)
	if err != nil {
		return nil, err
	}
	secrets := append(slices.Collect(maps.Values(c.ExtraCredentials)), strings.TrimSpace(c.AccessToken), c.OAuth.ClientSecret)
	if a.password != "" {
		headers.Set("Authorization", "Basic "+basic(a.user, a.password))
		secrets = append(secrets, basic(a.user, a.password), a.password)
	}
	if proxy != nil {
		if password, _ := proxy.User.Password(); password != "" {
			secrets = append(secrets, basic(proxy.User.Username(), password), password)
		}
	}
	transport := &http.Transport{
		Proxy:                  http.ProxyURL(proxy),
		OnProxyConnectResponse: refusedTunnel,
		DialContext:            (&net.Dialer{Timeout: min(stall, 10*time.Second)}).DialContext,
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    stall,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        30 * time.Second,
		// On one machine, gzip only costs time.
		DisableCompression: proxy == nil && isLoopback(a.origin.Hostname()),
	}
	return &client{address: a, transport: transport, stall: stall, headers: headers, tokens: tokens, secrets: secrets}, nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func refusedTunnel(_ context.Context, _ *url.URL, _ *http.Request, reply *http.Response) error {
	if reply.StatusCode == http.StatusOK {
		return nil
	}
	return &driver.ErrQueryFailed{StatusCode: reply.StatusCode, Reason: errors.New("the proxy refused to connect")}
}

// stalled is a timeout, which the driver takes as a reason to ask for a page again.
type stalled struct{ after time.Duration }

func (s stalled) Error() string { return "the connection stalled: no data for " + s.after.String() }
func (stalled) Timeout() bool   { return true }
func (stalled) Temporary() bool { return true }

// RoundTrip sends one of the driver's requests, and shows the reply to the request's pageReader if it has one.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	t, intercepted := req.Context().Value(readerKey{}).(*pageReader)
	if intercepted && req.Method == http.MethodDelete {
		// The driver sends this only on some paths, and may wait 30 s for it. finalStats sends it on all.
		return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
	}
	if intercepted && req.Method == http.MethodGet {
		t.polled = true
	}
	reply, body, err := c.exchange(req)
	if req.Method == http.MethodPost {
		if err == nil && intercepted && reply.StatusCode != http.StatusOK && time.Since(t.began) > submitTimeout {
			err = &driver.ErrQueryFailed{StatusCode: reply.StatusCode, Reason: errors.New(string(body))}
		}
		if err != nil {
			return nil, notRetried{err}
		}
	}
	if err == nil && intercepted && reply.StatusCode == http.StatusOK {
		body, err = t.intercept(req.Context(), body)
	}
	if err != nil {
		return nil, err
	}
	if reply.Header.Get("Retry-After") == "0" {
		reply.Header.Del("Retry-After") // the driver would not pause at all
	}
	reply.Body, reply.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return reply, nil
}

// notRetried hides its cause from the driver, which would retry: while no work is
// at stake, it is better to say at once that Trino is down.
type notRetried struct{ cause error }

func (u notRetried) Error() string { return u.cause.Error() }

// exchange sends a request and reads its reply. If Trino refuses a token that can
// be renewed, it tries once more with a new one.
func (c *client) exchange(req *http.Request) (*http.Response, []byte, error) {
	if c.tokens == nil {
		return c.send(req, "")
	}
	token, err := c.tokens(req.Context(), "")
	if err != nil {
		return nil, nil, err
	}
	reply, body, err := c.send(req, token)
	if err != nil || reply.StatusCode != http.StatusUnauthorized {
		return reply, body, err
	}
	renewed, err := c.tokens(req.Context(), token)
	if err != nil || renewed == token {
		return reply, body, err
	}
	if req.GetBody != nil {
		req = req.Clone(req.Context())
		if req.Body, err = req.GetBody(); err != nil {
			return nil, nil, err
		}
	}
	return c.send(req, renewed)
}

// send reads a whole reply, so that one which is cut short can be asked for again.
func (c *client) send(req *http.Request, token string) (*http.Response, []byte, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stall, func() { cancel(stalled{c.stall}) })
	defer watchdog.Stop()

	var body bytes.Buffer
	req = c.prepare(ctx, req, token)
	reply, err := c.transport.RoundTrip(req)
	if err == nil {
		if c.cookies != nil {
			c.cookies.SetCookies(req.URL, reply.Cookies())
		}
		_, err = body.ReadFrom(io.LimitReader(stallReader{reply.Body, watchdog, c.stall}, maxReply))
		reply.Body.Close()
	}
	if cause, ok := errors.AsType[stalled](context.Cause(ctx)); ok && err != nil {
		c.transport.CloseIdleConnections() // they took the same route
		return nil, nil, cause
	}
	if body.Len() == maxReply {
		return nil, nil, fault.New(fault.TooLarge, "Trino sent a page of rows of over %d MiB", maxReply>>20).
			WithHint("Select fewer or smaller columns.")
	}
	if err == nil && reply.StatusCode != http.StatusOK {
		// An error page may repeat the request's headers.
		return reply, []byte(redact(body.String(), append(slices.Concat(slices.Collect(maps.Values(c.headers))...), token))), nil
	}
	return reply, body.Bytes(), err
}

func (c *client) prepare(ctx context.Context, req *http.Request, token string) *http.Request {
	req = req.Clone(ctx)
	// Behind a TLS proxy Trino may name its next page by another scheme or
	// host. Credentials go to the configured one alone.
	req.URL.Scheme, req.URL.Host, req.Host = c.origin.Scheme, c.origin.Host, ""
	if !strings.HasPrefix(req.URL.Path, c.prefix+"/") {
		req.URL.Path, req.URL.RawPath = c.prefix+req.URL.Path, ""
	}
	maps.Copy(req.Header, c.headers)
	if c.cookies != nil {
		for _, cookie := range c.cookies.Cookies(req.URL) {
			req.AddCookie(cookie)
		}
	}
	req.Header.Del("X-Trino-User")
	if c.user != "" {
		req.Header.Set("X-Trino-User", c.user)
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	// Rows must come in the pages themselves, in the forms that decode.go knows.
	req.Header.Del("X-Trino-Query-Data-Encoding")
	req.Header.Set("X-Trino-Client-Capabilities", "PARAMETRIC_DATETIME,NUMBER")
	// Trino starts a statement only when it is first polled, so net/http may
	// send it again when a kept connection turns out to be closed.
	req.Header["Idempotency-Key"] = nil
	return req
}

// stallReader puts off a watchdog for as long as data arrives.
type stallReader struct {
	io.Reader
	watchdog *time.Timer
	limit    time.Duration
}

func (w stallReader) Read(p []byte) (int, error) {
	w.watchdog.Reset(w.limit)
	return w.Reader.Read(p)
}

// redact removes the credentials from text that came from elsewhere.
func (c *client) redact(text string) string { return redact(text, c.secrets) }

func redact(text string, secrets []string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

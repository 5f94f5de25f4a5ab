package trino

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	driver "github.com/trinodb/trino-go-client/trino"

	"tideline/internal/fault"
)

// largestReply bounds memory. Trino aims at pages of 1 MiB, but never splits a row.
const largestReply = 256 << 20

// link carries every request to one Trino. It alone holds the credentials.
type link struct {
	address
	transport     *http.Transport
	stall         time.Duration
	authorization string
	secrets       []string
}

func newLink(c Config) (*link, error) {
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
	l := &link{address: a, stall: cmp.Or(max(c.StallTimeout, 0), defaultStall)}
	if token := strings.TrimSpace(c.AccessToken); token != "" {
		l.authorization, l.secrets = "Bearer "+token, []string{token}
	} else if a.password != "" {
		l.authorization, l.secrets = "Basic "+basic(a.user, a.password), []string{basic(a.user, a.password), a.password}
	}
	if proxy != nil {
		if password, _ := proxy.User.Password(); password != "" {
			l.secrets = append(l.secrets, basic(proxy.User.Username(), password), password)
		}
	}
	host := a.origin.Hostname()
	l.transport = &http.Transport{
		Proxy:                  http.ProxyURL(proxy),
		OnProxyConnectResponse: refusedTunnel,
		DialContext:            (&net.Dialer{Timeout: min(l.stall, 10*time.Second)}).DialContext,
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    l.stall,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        30 * time.Second,
		// On one machine, gzip only costs time.
		DisableCompression: proxy == nil && (host == "localhost" || net.ParseIP(host).IsLoopback()),
	}
	return l, nil
}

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

// RoundTrip sends one of the driver's requests, and shows the reply to the request's tap if it has one.
func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	t, tapped := req.Context().Value(tapKey{}).(*tap)
	if tapped && req.Method == http.MethodDelete {
		// The driver sends this only on some paths, and may wait 30 s for it. settle sends it on all.
		return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
	}
	if tapped && req.Method == http.MethodGet {
		t.polled = true
	}
	reply, body, err := l.exchange(req)
	if err != nil && req.Method == http.MethodPost {
		return nil, unsent{err}
	}
	if err == nil && tapped && reply.StatusCode == http.StatusOK {
		body, err = t.lift(req.Context(), body)
	}
	if err != nil {
		return nil, err
	}
	reply.Body, reply.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return reply, nil
}

// unsent hides its cause from the driver, which would retry: while no work is
// at stake, it is better to say at once that Trino is down.
type unsent struct{ cause error }

func (u unsent) Error() string { return u.cause.Error() }

// exchange reads a whole reply, so that one which is cut short can be asked for again.
func (l *link) exchange(req *http.Request) (*http.Response, []byte, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	defer cancel(nil)
	watchdog := time.AfterFunc(l.stall, func() { cancel(stalled{l.stall}) })
	defer watchdog.Stop()

	var body bytes.Buffer
	reply, err := l.transport.RoundTrip(l.prepare(ctx, req))
	if err == nil {
		_, err = body.ReadFrom(io.LimitReader(watched{reply.Body, watchdog, l.stall}, largestReply))
		reply.Body.Close()
	}
	if cause, ok := errors.AsType[stalled](context.Cause(ctx)); ok && err != nil {
		l.transport.CloseIdleConnections() // they took the same route
		return nil, nil, cause
	}
	if body.Len() == largestReply {
		return nil, nil, fault.New(fault.TooLarge, "Trino sent a page of rows of over %d MiB", largestReply>>20).
			WithHint("Select fewer or smaller columns.")
	}
	return reply, body.Bytes(), err
}

func (l *link) prepare(ctx context.Context, req *http.Request) *http.Request {
	req = req.Clone(ctx)
	// Behind a TLS proxy Trino may name its next page by another scheme or
	// host. Credentials go to the configured one alone.
	req.URL.Scheme, req.URL.Host, req.Host = l.origin.Scheme, l.origin.Host, ""
	req.Header.Del("X-Trino-User")
	if l.user != "" {
		req.Header.Set("X-Trino-User", l.user)
	}
	if l.authorization != "" {
		req.Header.Set("Authorization", l.authorization)
	}
	// Rows must come in the pages themselves, in the forms that decode.go knows.
	req.Header.Del("X-Trino-Query-Data-Encoding")
	req.Header.Set("X-Trino-Client-Capabilities", "PARAMETRIC_DATETIME")
	// Trino starts a statement only when it is first polled, so net/http may
	// send it again when a kept connection turns out to be closed.
	req.Header["Idempotency-Key"] = nil
	return req
}

// watched puts off a watchdog for as long as data arrives.
type watched struct {
	io.Reader
	watchdog *time.Timer
	limit    time.Duration
}

func (w watched) Read(p []byte) (int, error) {
	w.watchdog.Reset(w.limit)
	return w.Reader.Read(p)
}

// redact removes the credentials from text that came from elsewhere.
func (l *link) redact(text string) string {
	for _, secret := range l.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}

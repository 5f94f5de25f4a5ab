// Package client calls a server's HTTP API, and turns every way in which that
// can fail into a fault with its remedy. It has one typed method for each route,
// and prints nothing.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"tideline/internal/fault"
)

// Unreachable is the code of a failure that is not a Tideline server's answer.
const Unreachable fault.Code = "server_unreachable"

// Client talks to one server with one token.
type Client struct {
	base  *url.URL
	token string
	http  *http.Client
}

// New makes a client. The certificate in certFile, if it can be read, is trusted beside the system's.
func New(server, token, certFile string) (*Client, error) {
	base, err := url.Parse(server)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" || base.User != nil || base.RawQuery+base.Fragment != "" {
		// Not quoted, since it may hold a password.
		return nil, fault.New(fault.BadRequest, "the server's address is not a plain http or https URL").
			WithHint("Write --server or TIDELINE_SERVER as http://127.0.0.1:8080, and put the token in TIDELINE_TOKEN.")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, fault.New(fault.BadRequest, "the token has a line break or another control character").
			WithHint("Copy it again into TIDELINE_TOKEN.")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if pem, err := os.ReadFile(certFile); err == nil {
		if roots, err := x509.SystemCertPool(); err == nil && roots.AppendCertsFromPEM(pem) {
			transport.TLSClientConfig = &tls.Config{RootCAs: roots}
		}
	}
	return &Client{base: base, token: token, http: &http.Client{
		Transport: transport,
		// A redirect would turn a PUT into a GET, which would then seem to have worked.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (c *Client) url(r request) string {
	target := c.base.String() + "/v1"
	for _, segment := range r.path {
		target += "/" + url.PathEscape(segment)
	}
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	return target
}

// json makes the call and gives the reply, which is valid JSON, or nil if there is none.
func (c *Client) json(ctx context.Context, r request) (json.RawMessage, error) {
	response, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(&faultReader{ctx: ctx, client: c, ReadCloser: response.Body})
	if err != nil || response.StatusCode == http.StatusNoContent {
		return nil, err
	}
	if !json.Valid(data) {
		return nil, c.unexpectedResponse(response)
	}
	return data, nil
}

// download makes the call and gives the body to read and close. Reading fails if it is cut short.
func (c *Client) download(ctx context.Context, r request) (io.ReadCloser, error) {
	response, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		response.Body.Close()
		return nil, c.unexpectedResponse(response)
	}
	return &faultReader{ctx: ctx, client: c, ReadCloser: response.Body}, nil
}

// send gives a response with a status of success. It waits out a rate limit,
// which refuses a request before acting on it.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	const attempts, maxPause = 5, 10
	for attempt := 1; ; attempt++ {
		req, err := http.NewRequestWithContext(ctx, r.method, c.url(r), bytes.NewReader(r.body))
		if err != nil {
			return nil, err
		}
		if c.token != "" {
			req.Header.Set("Authorization", "Bearer "+c.token)
		}
		response, err := c.http.Do(req)
		if err != nil {
			return nil, c.unreachable(ctx, err)
		}
		if response.StatusCode < http.StatusMultipleChoices {
			return response, nil
		}
		refusal := c.decodeError(response)
		pause, err := strconv.Atoi(response.Header.Get("Retry-After"))
		if refusal.Code != fault.RateLimited || err != nil || pause > maxPause || attempt == attempts {
			return nil, refusal
		}
		select {
		case <-time.After(time.Duration(pause) * time.Second):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *Client) decodeError(response *http.Response) *fault.Error {
	defer response.Body.Close()
	var body struct{ Error *fault.Error }
	const maxBytes = 4 << 20
	if json.NewDecoder(io.LimitReader(response.Body, maxBytes)).Decode(&body) != nil || body.Error == nil || body.Error.Code == "" {
		return c.unexpectedResponse(response)
	}
	return body.Error
}

// unexpectedResponse is the fault for an answer that Tideline would not give.
func (c *Client) unexpectedResponse(response *http.Response) *fault.Error {
	e := fault.New(Unreachable, "%s answered %q, which is not a Tideline server's reply", c.base, response.Status)
	if to, err := response.Location(); err == nil {
		return e.WithHint("It redirects to %s://%s. If Tideline is there, give that as --server.", to.Scheme, to.Host)
	}
	switch {
	case response.StatusCode >= http.StatusInternalServerError:
		return e.WithHint("If that is a proxy, check that the server behind it is running.")
	case response.StatusCode == http.StatusBadRequest && c.base.Scheme == "http":
		return e.WithHint("If the server uses TLS, give it as --server https://%s.", c.base.Host)
	}
	return e.WithHint("Another program may have that port. Give Tideline's address as --server or TIDELINE_SERVER.")
}

func (c *Client) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	e := fault.New(Unreachable, "cannot reach the server at %s: %v", c.base, err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return e.WithHint("Use the host name that is in its certificate. For a private authority, set SSL_CERT_FILE to its PEM file.")
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return e.WithHint("Give it as --server http://%s.", c.base.Host)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return e.WithHint("Start one with: tideline serve\nIf it runs elsewhere, give its address as --server or TIDELINE_SERVER.")
	}
	return e.WithHint("The connection broke, so the request may or may not have been carried out. Check that the server is running.")
}

// faultReader is a body whose errors are faults.
type faultReader struct {
	io.ReadCloser
	ctx    context.Context
	client *Client
}

func (r *faultReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case r.ctx.Err() != nil:
		return n, r.ctx.Err()
	}
	return n, fault.New(Unreachable, "the reply from %s broke off: %v", r.client.base, err).
		WithHint("The server's log has the cause, if it was not the network. Try again.")
}

package client

import (
	"context"
	"io"
	"net/url"

	"tideline/internal/api"
)

// Endpoints lists the endpoints that the token may call.
func (c *Client) Endpoints(ctx context.Context, f api.Filter) (Reply[List[api.Endpoint]], error) {
	return call[List[api.Endpoint]](ctx, c, get("endpoints").with("q", f.Text, "owner", f.Owner))
}

// Endpoint gives one endpoint's state.
func (c *Client) Endpoint(ctx context.Context, name string) (Reply[api.Endpoint], error) {
	return call[api.Endpoint](ctx, c, get("endpoints", name))
}

// DeleteEndpoint deletes an endpoint.
func (c *Client) DeleteEndpoint(ctx context.Context, name string) error {
	return c.delete(ctx, "endpoints", name)
}

// TakeoverEndpoint makes the token an endpoint's owner.
func (c *Client) TakeoverEndpoint(ctx context.Context, name string) (Reply[api.Endpoint], error) {
	return call[api.Endpoint](ctx, c, post(nil, "endpoints", name, "takeover"))
}

// EndpointRows calls an endpoint with its parameters.
func (c *Client) EndpointRows(ctx context.Context, name string, params url.Values) (Reply[Rows], error) {
	return call[Rows](ctx, c, request{path: []string{"endpoints", name, "rows"}, query: params})
}

// EndpointFile is EndpointRows for a reply in CSV or NDJSON.
func (c *Client) EndpointFile(ctx context.Context, name, format string, params url.Values) (io.ReadCloser, error) {
	return c.download(ctx, request{path: []string{"endpoints", name, "rows"}, query: params}.with("format", format))
}

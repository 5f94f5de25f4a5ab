package client

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"tideline/internal/api"
	"tideline/internal/fault"
)

// Reply is a server's answer. It keeps the server's own JSON and marshals as
// that, since a newer server may say more than T holds.
type Reply[T any] struct {
	Value T
	JSON  json.RawMessage
}

// MarshalJSON gives what the server sent.
func (r Reply[T]) MarshalJSON() ([]byte, error) { return r.JSON, nil }

// UnmarshalJSON decodes the value, and keeps the text.
func (r *Reply[T]) UnmarshalJSON(data []byte) error {
	r.JSON = bytes.Clone(data)
	return json.Unmarshal(data, &r.Value)
}

// List is a list, or a page of one.
type List[T any] struct {
	Data []T `json:"data"`
	Meta struct {
		Next *string `json:"next"` // the cursor of the next page
	} `json:"meta"`
}

// History is a page of a list that is newest first.
type History[T any] = List[Reply[T]]

// RowsMeta is the part of a reply's meta that the command line uses.
type RowsMeta struct {
	Columns   []api.Column `json:"columns"`
	Stale     bool         `json:"stale"`
	Next      string       `json:"next"`
	Count     int64        `json:"count"`
	DriftRows int64        `json:"drift_rows"`
	Truncated bool         `json:"truncated"`
}

// Rows is a page of rows, each a JSON object.
type Rows struct {
	Data []json.RawMessage `json:"data"`
	Meta Reply[RowsMeta]   `json:"meta"`
}

// Row is one row's values by column.
type Row struct {
	Data map[string]json.RawMessage `json:"data"`
	Meta RowsMeta                   `json:"meta"`
}

// request is one call.
type request struct {
	method string   // GET if empty
	path   []string // the segments after /v1, not yet escaped
	query  url.Values
	body   []byte
}

func get(path ...string) request { return request{path: path} }

func post(body []byte, path ...string) request {
	return request{method: http.MethodPost, path: path, body: body}
}

// with adds name and value pairs to the query, leaving out those whose value is empty.
func (r request) with(pairs ...string) request {
	if r.query == nil {
		r.query = url.Values{}
	}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			r.query.Set(pairs[i], pairs[i+1])
		}
	}
	return r
}

// encode writes a request's body. The types of api always can be written.
func encode[T any](body T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // which would make SQL longer
	if err := encoder.Encode(body); err != nil {
		panic(err)
	}
	return text.Bytes()
}

func call[T any](ctx context.Context, c *Client, r request) (reply Reply[T], err error) {
	data, err := c.json(ctx, r)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return reply, fault.New(Unreachable, "the server's reply cannot be read: %v", err).
			WithHint("Check that --server names a Tideline server, of the release that tideline version shows.")
	}
	return reply, nil
}

func history[T any](ctx context.Context, c *Client, page api.Page, path ...string) (History[T], error) {
	reply, err := call[History[T]](ctx, c, get(path...).with("limit", strconv.Itoa(page.Limit), "cursor", page.Cursor))
	return reply.Value, err
}

func (c *Client) delete(ctx context.Context, path ...string) error {
	_, err := c.json(ctx, request{method: http.MethodDelete, path: path})
	return err
}

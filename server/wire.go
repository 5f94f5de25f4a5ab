package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"tideline/internal/fault"
)

// maxBody is the most that a request may carry, which is the limit on a definition.
const maxBody = 1 << 20

// list is the reply of a route that gives several things.
type list[T any] struct {
	Data []T       `json:"data"`
	Meta *pageMeta `json:"meta,omitempty"`
}

type pageMeta struct {
	Next *string `json:"next"`
}

// reply answers with v as JSON, which no cache may keep.
func reply(c *gin.Context, status int, v any) error {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // SQL is full of < and >; nosniff keeps the reply from being taken for a page
	if err := encoder.Encode(v); err != nil {
		return err
	}
	held, err := reserveJSON(c, body.Cap())
	if err != nil {
		return err
	}
	defer held.release()
	h := c.Writer.Header()
	h.Set("Content-Type", "application/json")
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	c.Data(status, "", body.Bytes())
	return nil
}

// replyList answers with items in "data", which is never null.
func replyList[T any](c *gin.Context, items []T) error {
	return reply(c, http.StatusOK, list[T]{Data: append([]T{}, items...)})
}

// replyPage is replyList with the cursor of the next page, or "" on the last.
func replyPage[T any](c *gin.Context, items []T, next string) error {
	page := list[T]{Data: append([]T{}, items...), Meta: &pageMeta{}}
	if next != "" {
		page.Meta.Next = &next
		query := c.Request.URL.Query()
		query.Set("cursor", next)
		c.Header("Link", "<"+c.Request.URL.EscapedPath()+"?"+query.Encode()+`>; rel="next"`)
	}
	return reply(c, http.StatusOK, page)
}

func badRequest(format string, args ...any) *fault.Error {
	return fault.New(fault.BadRequest, format, args...)
}

// checkParams refuses a query parameter that the route would otherwise ignore.
func checkParams(query string, known []string) error {
	if query == "" {
		return nil
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return badRequest("the query string is malformed: %v", err).WithHint("Percent-encode each value.")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case len(known) == 0:
			return badRequest("unknown parameter %.100q", name).WithHint("This route takes no parameters.").WithField(name)
		case !slices.Contains(known, name):
			return badRequest("unknown parameter %.100q", name).WithHint("%s", fault.Suggest(name, known)).WithField(name)
		case len(values[name]) > 1:
			return badRequest("the parameter %s is given twice", name).WithHint("Give it once.").WithField(name)
		}
	}
	return nil
}

// optionalBool is a parameter that is true, false or absent. A bare ?wait is true.
func optionalBool(c *gin.Context, name string) (*bool, error) {
	text, given := c.GetQuery(name)
	if !given {
		return nil, nil
	}
	switch strings.ToLower(text) {
	case "true", "1", "":
		return new(true), nil
	case "false", "0":
		return new(false), nil
	}
	return nil, badRequest("%s is %.100q, which is neither true nor false", name, text).
		WithHint("Write %s=true or %s=false.", name, name).WithField(name)
}

// boolParam is a parameter that is false unless it is given.
func boolParam(c *gin.Context, name string) (bool, error) {
	value, err := optionalBool(c, name)
	return value != nil && *value, err
}

// intParam is a parameter from 1 to limit.
func intParam(c *gin.Context, name string, fallback, limit int) (int, error) {
	text, given := c.GetQuery(name)
	if !given {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > limit {
		return 0, badRequest("%s is %.100q", name, text).WithHint("Give a whole number from 1 to %d.", limit).WithField(name)
	}
	return n, nil
}

// readBody reads a request's body, up to maxBody.
func readBody(c *gin.Context) ([]byte, error) { return readBodyUpTo(c, maxBody) }

func readBodyUpTo(c *gin.Context, limit int64) ([]byte, error) {
	tooLarge := fault.New(fault.TooLarge, "the request's body is over the limit of %d MiB", limit>>20).
		WithHint("A definition may be 1 MiB at most. Keep long lists of values in a table of the source.")
	if c.Request.ContentLength > limit && c.GetHeader("Expect") != "" {
		return nil, tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(c.Request.Body, limit+1))
	switch {
	case int64(len(body)) > limit:
		// Many clients read no reply until they have sent everything, and would see only a broken pipe.
		_, _ = io.CopyN(io.Discard, c.Request.Body, 64*maxBody)
		return nil, tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, badRequest("the request's body did not arrive in time").WithHint("Send it again, or raise the server's read_timeout.")
	case err != nil:
		return nil, badRequest("the request's body was cut short").WithHint("Send it again.")
	}
	return body, nil
}

// decodeBody fills the struct at into from a JSON object, which may be left out.
// It goes field by field so that every error names its field.
func decodeBody(c *gin.Context, into any) error { return decodeBodyUpTo(c, into, maxBody) }

func decodeBodyUpTo(c *gin.Context, into any, limit int64) error {
	body, err := readBodyUpTo(c, limit)
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if err != nil || len(body) == 0 {
		return err
	}
	fields := jsonFields(reflect.ValueOf(into).Elem())
	known := slices.Sorted(maps.Keys(fields))
	var given map[string]json.RawMessage
	if err := json.Unmarshal(body, &given); err != nil {
		e := badRequest("the body is not a JSON object")
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			e = badRequest("the body is not JSON: %v, at byte %d", syntax, syntax.Offset)
		}
		return e.WithHint("Send one object, whose fields may be: %s.", strings.Join(known, ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field, ok := fields[name]
		if !ok {
			return badRequest("unknown field %.100q", name).WithHint("%s", fault.Suggest(name, known)).WithField(name)
		}
		if err := json.Unmarshal(given[name], field.Addr().Interface()); err != nil {
			return badRequest("%s cannot be %.100s", name, given[name]).WithHint("Give %s.", formOf(field.Type())).WithField(name)
		}
	}
	return nil
}

func jsonFields(v reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for _, f := range reflect.VisibleFields(v.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = v.FieldByIndex(f.Index)
		}
	}
	return fields
}

// formOf says in words what JSON a type takes.
func formOf(t reflect.Type) string {
	if t == reflect.TypeFor[time.Time]() {
		return `an RFC 3339 time, such as "2026-01-10T08:00:00Z"`
	}
	switch t.Kind() {
	case reflect.Pointer:
		return formOf(t.Elem())
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "text in double quotes"
	case reflect.Slice:
		return "a list, each item of which is " + formOf(t.Elem())
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Float64:
		return "a number"
	}
	return "a whole number"
}

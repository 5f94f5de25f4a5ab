// Package apptest starts a real server inside a test, on a temporary folder and
// a free loopback port. Every reply that its client gets is checked against
// openapi.yaml. Only tests import it.
package apptest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"tideline/internal/app"
	"tideline/internal/config"
	"tideline/internal/fault"
)

// Server is a running server. Its own Client signs in as the admin.
type Server struct {
	Client
	App    *app.App
	Config config.Config
	Files  string // the folder of the source "default"

	log  lockedBuffer
	stop func() error
}

// Start runs a server until the test ends. Each change may alter the default settings.
func Start(t testing.TB, changes ...func(*config.Config)) *Server {
	t.Helper()
	SkipIfShort(t)
	return StartEvenIfShort(t, changes...)
}

// StartEvenIfShort is Start for the few tests that try the whole server under -short.
func StartEvenIfShort(t testing.TB, changes ...func(*config.Config)) *Server {
	t.Helper()
	home := t.TempDir()
	s := &Server{Client: Connect(t, "", ""), Config: config.Default(), Files: filepath.Join(home, "files")}
	if err := os.Mkdir(s.Files, 0o700); err != nil {
		t.Fatal(err)
	}
	s.Config.Data, s.Config.Listen = filepath.Join(home, "data"), "127.0.0.1:0"
	s.Config.Sources = map[string]config.Source{config.DefaultSource: config.NewSource("duckdb:" + s.Files)}
	for _, change := range changes {
		change(&s.Config)
	}
	s.start()
	t.Cleanup(func() {
		if s.Stop(); t.Failed() {
			t.Logf("the server's log:\n%s", s.Log())
		}
	})
	return s
}

func (s *Server) start() {
	s.t.Helper()
	settings := s.Config
	settings.Sources = maps.Clone(settings.Sources) // a test may change them for the next start
	a, err := app.Open(settings, app.Logger(settings, &s.log))
	if err != nil {
		s.t.Fatal(err)
	}
	listener, err := a.Listen()
	if err != nil {
		s.t.Fatal(errors.Join(err, a.Close()))
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(a.Serve(ctx, listener), a.Close()) }()
	s.App, s.URL, s.Token = a, a.URL(listener), a.AdminToken
	s.stop = sync.OnceValue(func() error {
		s.HTTP.CloseIdleConnections()
		cancel()
		return <-ended
	})
}

// Stop shuts the server down, as a signal would.
func (s *Server) Stop() {
	s.t.Helper()
	if err := s.stop(); err != nil {
		s.t.Errorf("shutting down: %v", err)
	}
}

// Restart stops the server and starts it again with s.Config, on a new port.
// Clients made by As must be made again.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.start()
}

// Log is all that the server has logged.
func (s *Server) Log() string { return s.log.String() }

// WriteFile puts a file with these lines into the default source's folder.
func (s *Server) WriteFile(name string, lines ...string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.Files, name), []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// Client calls a server with one token, or with none.
type Client struct {
	URL   string
	Token string
	HTTP  *http.Client

	t testing.TB
}

// Connect is a client of a server that the test started in some other way.
func Connect(t testing.TB, url, token string) Client {
	return Client{t: t, URL: url, Token: token, HTTP: &http.Client{Transport: &http.Transport{}}}
}

// As is a client with another token; "" is nobody.
func (c Client) As(token string) Client {
	c.Token = token
	return c
}

// NewToken makes a token and gives a client that uses it.
func (c Client) NewToken(name, role string, apis ...string) Client {
	c.t.Helper()
	body, _ := json.Marshal(map[string]any{"name": name, "role": role, "apis": apis})
	var made struct{ Token string }
	c.Call("POST /v1/tokens", string(body)).Want(http.StatusCreated).Decode(&made)
	return c.As(made.Token)
}

// TokenFrom makes a token from the body of a request for one, and gives a client that sends it.
func (c Client) TokenFrom(request string) Client {
	return c.As(c.Call("POST /v1/tokens", request).Want(http.StatusCreated).Field("token"))
}

// Publish registers a definition and waits for its backfill to succeed.
func (c Client) Publish(name, definition string) {
	c.t.Helper()
	c.Call("PUT /v1/apis/"+name+"?run=false", definition).Want(http.StatusCreated)
	c.Refresh(name, "")
}

// Refresh starts a run with that body, and waits for it to succeed.
func (c Client) Refresh(name, body string) *Reply {
	c.t.Helper()
	reply := c.Call("POST /v1/apis/"+name+"/runs?wait=true", body).Want(http.StatusOK)
	if reply.Field("status") != "succeeded" {
		c.t.Fatalf("the run of %s did not succeed: %s", name, reply.Body)
	}
	return reply
}

// Call makes a request such as "GET /v1/apis". The headers are names and values in turn.
func (c Client) Call(request, body string, headers ...string) *Reply {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequest(method, c.URL+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	if c.Token != "" {
		r.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.HTTP.Do(r)
	if err != nil {
		c.t.Fatalf("%.200s: %v", request, err)
	}
	defer response.Body.Close()
	reply := &Reply{Status: response.StatusCode, Header: response.Header, t: c.t, request: request}
	if reply.Body, err = io.ReadAll(response.Body); err != nil {
		c.t.Fatalf("%.200s: %v", request, err)
	}
	if err := checkAgainstSpec(r, reply); err != nil {
		c.t.Errorf("%.200s gave %d %.500s\nwhich is not as openapi.yaml says: %.700v", request, reply.Status, reply.Body, err)
	}
	return reply
}

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte

	t       testing.TB
	request string
}

// Want ends the test unless the reply has that status.
func (r *Reply) Want(status int) *Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%.200s gave %d, not %d: %.1000s", r.request, r.Status, status, r.Body)
	}
	return r
}

// Decode reads the body as JSON.
func (r *Reply) Decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal(r.Body, into); err != nil {
		r.t.Fatalf("%.200s: %v in %.1000s", r.request, err, r.Body)
	}
}

// Fault is the error in the reply, or an empty one.
func (r *Reply) Fault() fault.Error {
	r.t.Helper()
	var body struct{ Error fault.Error }
	r.Decode(&body)
	return body.Error
}

// Field is the value at a path such as "data.0.id": a string's own text, the
// JSON of anything else, or "" if there is no such value.
func (r *Reply) Field(path string) string {
	value := json.RawMessage(r.Body)
	for step := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		var index int
		switch {
		case json.Unmarshal(value, &object) == nil:
			value = object[step]
		case json.Unmarshal(value, &list) == nil && json.Unmarshal([]byte(step), &index) == nil && index < len(list):
			value = list[index]
		default:
			return ""
		}
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // only a string changes it
	return text
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

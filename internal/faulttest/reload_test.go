package faulttest

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// reload sends SIGHUP, and gives what the server logged until it had acted on it.
func (p *server) reload() (said string) {
	before := len(p.logged())
	must(p.t, p.cmd.Process.Signal(syscall.SIGHUP))
	eventually(p.t, "the server has reloaded or refused to", func() bool {
		said = p.logged()[before:]
		return strings.Contains(said, "reloaded") || !p.alive()
	})
	return said
}

func TestSIGHUPReloadsSourcesAndSecretsOrKeepsTheOldOnes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.env = []string{"TIDELINE_TOKEN="}
	s.setGeneration(stride)
	must(t, os.Mkdir(filepath.Join(s.dir, "moved"), 0o700))
	s.write("moved/state.csv", "g", "9")
	s.write("secret", adminToken)
	const token = "token: ${file:secret}"
	s.write("tideline.yaml", token, "sources: {default: 'duckdb:files'}")
	p := s.serve()
	p.Publish("merged", merged(100))

	const newToken = "the-token-after-the-reload"
	s.write("secret", newToken)
	for settings, cause := range map[string]string{
		"sources: {default: [":                                                   "malformed",
		"sources: {default: 'mysql://host'}":                                     "neither trino",
		"sources: {other: 'duckdb:moved'}":                                       "the API merged reads",
		"sources: {default: {url: 'trino://127.0.0.1:1', ca_file: missing.pem}}": "missing.pem",
	} {
		s.write("tideline.yaml", token, settings)
		wantWords(t, p.reload(), "the old settings stay", cause)
		p.As(newToken).Call("GET /v1/me", "").Want(http.StatusUnauthorized)
	}
	if p.Refresh("merged", ""); p.generation("merged", 100, stride) != stride {
		t.Error("a refused reload changed the source")
	}

	s.write("tideline.yaml", token, "keep_runs: 5", "sources: {default: 'duckdb:moved', added: 'duckdb:files'}")
	said := p.reload()
	if wantWords(t, said, `"msg":"reloaded"`, "next start", `["keep_runs"]`); strings.Contains(p.logged(), newToken) {
		t.Error("the token is in the log")
	}
	p.Call("GET /v1/me", "").Want(http.StatusUnauthorized)
	p.Client = p.As(newToken)
	wantWords(t, string(p.Call("GET /v1/sources", "").Body), "added")
	if p.Refresh("merged", ""); p.generation("merged", 100, stride) != 9 {
		t.Error("the run did not read the new source")
	}
	p.stop()
}

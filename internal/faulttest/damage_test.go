package faulttest

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const damageRows = 20_000

// flipChunkBits turns a bit in each file of chunks, at that share of what it holds.
func (s *site) flipChunkBits(share float64) {
	s.t.Helper()
	logs, err := filepath.Glob(filepath.Join(s.data, "chunks", "*.vlog"))
	must(s.t, err)
	for _, name := range logs {
		content, err := os.ReadFile(name)
		must(s.t, err)
		const header = 20
		if content = bytes.TrimRight(content, "\x00"); len(content) <= 2*header {
			continue
		}
		at := header + int(share*float64(len(content)-header))
		f, err := os.OpenFile(name, os.O_WRONLY, 0)
		must(s.t, err)
		_, err = f.WriteAt([]byte{content[at] ^ 4}, int64(at))
		must(s.t, err)
		must(s.t, f.Close())
	}
}

// wantDamageNamed reads all the rows in several ways. Each reply must be right or say what is wrong, and one must say so.
func wantDamageNamed(t *testing.T, p *server, sound map[string]string) {
	t.Helper()
	named := 0
	for request, want := range sound {
		status, body, err := p.try(request, "")
		switch {
		case err != nil && strings.Contains(request, "export"): // too late for a status, so it is cut short
		case err != nil:
			t.Errorf("%s: %v", request, err)
		case status != http.StatusOK:
			wantWords(t, string(body), "storage_error", "merged", "damaged", "tideline rebuild")
			named++
		case string(body) != want:
			t.Errorf("%s gave other rows", request)
		}
	}
	if named == 0 {
		t.Error("no read met the damage")
	}
}

func readsOf(p *server) map[string]string {
	replies := map[string]string{}
	for _, path := range []string{
		"export?format=csv", "rows/7?format=csv", "rows?format=csv&limit=10000", "rows?format=csv&limit=10000&order=id.desc",
		"rows?format=csv&limit=10000&order=value", "rows?format=csv&limit=10000&order=value.desc",
	} {
		request := "GET /v1/apis/merged/" + path
		replies[request] = string(p.Call(request, "").Want(http.StatusOK).Body)
	}
	return replies
}

func TestDamageIsNamedAndARebuildMendsIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name    string
		share   float64
		running bool
	}{{"rows", 0.01, false}, {"an index", 0.8, false}, {"under a running server", 0.2, true}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.setGeneration(stride)
			p := s.serve()
			p.Publish("merged", merged(damageRows)+"\nsnapshots: {every: load, keep: 5}")
			p.Publish("child", strings.Replace(newest("merged"), "AS value", "AS value, string_agg(filler, '' ORDER BY id)[:2000] AS filler", 1))
			sound := readsOf(p)
			p.stop()

			if c.running {
				p = s.serve()
				s.flipChunkBits(c.share)
			} else {
				s.flipChunkBits(c.share)
				p = s.serve()
			}
			wantDamageNamed(t, p, sound)
			wantWords(t, string(p.Call("GET /v1/backup", "").Body), "storage_error", "merged are damaged")
			// A start cuts the file short at the damage, and a root with it. A lone chunk may be one that no run needs.
			if !c.running {
				s.setGeneration(stride + 1)
				wantWords(t, p.failedRun("merged", ""), "merged", "damaged", "tideline rebuild")
				if c.name == "rows" {
					wantWords(t, p.failedRun("child", `{"kind": "rebuild"}`), "storage_error", "merged: the cache is damaged")
				}
			}

			s.setGeneration(stride)
			wantWords(t, string(p.Refresh("merged", `{"kind": "rebuild"}`).Body), "damaged_rows_replaced", "damaged_snapshots_dropped")
			p.stop()

			// Once the damaged version has expired, nothing is left of it.
			p = s.serve("--keep-versions=100ms")
			eventually(t, "a backup succeeds", func() bool {
				status, body, err := p.try("GET /v1/backup", "")
				if bytes.Contains(body, []byte("rows of child are damaged")) { // Badger dropped the rest of the file
					p.Refresh("child", `{"kind": "rebuild"}`)
				}
				return err == nil && status == http.StatusOK
			})
			for request, rows := range readsOf(p) {
				if rows != sound[request] {
					t.Errorf("after the rebuild, %s gives other rows", request)
				}
			}
			s.setGeneration(stride + 1)
			if p.Refresh("merged", ""); p.generation("merged", damageRows, stride) != stride+1 || p.generation("child", 1, 1) != stride+1 {
				t.Error("a refresh after the rebuild did not reach the rows and their child")
			}
		})
	}
}

func TestAFolderInUseOrOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.setGeneration(stride)
	p := s.serve()
	p.Publish("merged", merged(100))
	wantWords(t, s.refusal(), s.data, "in use by another Tideline", "--data")
	p.Refresh("merged", "")
	p.stop()

	format := readText(t, s.data, "format")
	s.write("tideline-data/format", "999")
	wantWords(t, s.refusal(), s.data, "format 999", "newer", "Upgrade")
	s.write("tideline-data/format", format)
	if s.serve().generation("merged", 100, stride) != stride {
		t.Error("the refusals changed the rows")
	}
}

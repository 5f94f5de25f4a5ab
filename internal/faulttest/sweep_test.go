package faulttest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var sweepRounds = flag.Int("sweep", 0, "how many more random cuts and flips to try on each file")

// folderImage is a data folder's files, by their paths within it.
type folderImage map[string]sparseFile

// sparseFile is content followed by zeros, up to size.
type sparseFile struct {
	content []byte
	size    int64
}

func imageOf(t *testing.T, dir string) folderImage {
	image := folderImage{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		size, zeros := len(content), make([]byte, 4<<10)
		for bytes.HasSuffix(content, zeros) {
			content = content[:len(content)-len(zeros)]
		}
		image[name] = sparseFile{bytes.Clone(bytes.TrimRight(content, "\x00")), int64(size)}
		return err
	}))
	return image
}

func (image folderImage) writeTo(t *testing.T, dir string) {
	for name, f := range image {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, f.content, 0o600))
		must(t, os.Truncate(path, f.size))
	}
}

func (image folderImage) equal(other folderImage) bool {
	return maps.EqualFunc(image, other, func(a, b sparseFile) bool { return a.size == b.size && bytes.Equal(a.content, b.content) })
}

// damagesOf gives damaged forms of a file, by description. Nil is a missing file.
func damagesOf(f sparseFile, random *rand.Rand) map[string]*sparseFile {
	damages := map[string]*sparseFile{}
	cut := func(size int) { damages[fmt.Sprint("cut to ", size)] = &sparseFile{f.content[:size], int64(size)} }
	flip := func(at int) {
		content, bit := bytes.Clone(f.content), random.IntN(8)
		content[at] ^= 1 << bit
		damages[fmt.Sprint("bit ", bit, " of byte ", at)] = &sparseFile{content, f.size}
	}
	n := len(f.content)
	if n == 0 {
		cut(0)
		return damages
	}
	cut(n - 1)
	flip(random.IntN(n))
	if *sweepRounds > 0 {
		damages["removed"] = nil
		cut(0)
		cut(n / 2)
		flip(0)
		flip(n - 1)
	}
	for range *sweepRounds {
		cut(random.IntN(n))
		flip(random.IntN(n))
	}
	return damages
}

const sweepRows = 3000

// acknowledged is what a folder's servers told their clients.
type acknowledged struct {
	generation    int
	apis          []string
	kept, revoked string // tokens
}

// fillForSweep writes over two starts, so that there are tables as well as logs. The server is left running.
func fillForSweep(s *site) (*server, acknowledged) {
	s.setGeneration(stride)
	p := s.serve()
	p.Publish("merged", merged(sweepRows))
	a := acknowledged{stride + 1, []string{"merged", "late", "long"}, p.NewToken("kept", "admin").Token, p.NewToken("revoked", "admin").Token}
	p.stop()

	p = s.serve()
	s.setGeneration(a.generation)
	p.Refresh("merged", "")
	p.Publish("late", merged(sweepRows))
	p.Publish("long", merged(sweepRows)+" -- "+strings.Repeat("a record for the value log ", 5000))
	p.Call("DELETE /v1/tokens/revoked", "").Want(http.StatusNoContent)
	return p, a
}

func TestDamageToAnyFileLosesNothingSilently(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"stopped", "killed"} {
		original := newSite(t)
		p, acked := fillForSweep(original)
		if end == "stopped" {
			p.stop()
		}
		p.kill()
		image, outcomes := imageOf(t, original.data), map[string]int{}
		for _, name := range slices.Sorted(maps.Keys(image)) {
			damages := damagesOf(image[name], rand.New(rand.NewChaCha8(sha256.Sum256([]byte(end+name)))))
			for _, damage := range slices.Sorted(maps.Keys(damages)) {
				t.Run(end+" "+name+" "+damage, func(t *testing.T) {
					damaged := maps.Clone(image)
					if delete(damaged, name); damages[damage] != nil {
						damaged[name] = *damages[damage]
					}
					outcomes[startOn(t, damaged, acked)]++
				})
			}
		}
		if t.Logf("%s, %d files: %v", end, len(image), outcomes); len(outcomes) < 3 {
			t.Errorf("the %s folder should be whole, refused and in error, each after some damage", end)
		}
	}
}

// startOn checks what a server makes of a damaged folder, and names the outcome.
func startOn(t *testing.T, damaged folderImage, acked acknowledged) string {
	s := newSite(t)
	damaged.writeTo(t, s.data)
	before := imageOf(t, s.data)
	p, started := s.tryServe()
	if started {
		p.As(acked.kept).Call("GET /v1/me", "").Want(http.StatusOK)
		p.As(acked.revoked).Call("GET /v1/me", "").Want(http.StatusUnauthorized)
		outcome := "whole"
		for _, api := range acked.apis {
			if g, failure := p.tryGeneration(api); failure != "" {
				wantWords(t, failure, "storage_error", "tideline rebuild")
				outcome = "storage_error"
			} else if g != acked.generation {
				t.Errorf("%s is at generation %d, not %d", api, g, acked.generation)
			}
		}
		p.stop()
		return outcome
	}

	said := p.logged()
	if code := p.cmd.ProcessState.ExitCode(); code != 1 || strings.Contains(said, "goroutine ") {
		t.Fatalf("the server ended with status %d", code)
	}
	if strings.Contains(said, "newer") { // a flip can turn the format's number into a higher one
		return "refused"
	}
	wantWords(t, said, "damaged", "tideline restore", "--accept-data-loss")
	// Only the open database can tell a missing file of long records from one that it rewrote.
	if !imageOf(t, s.data).equal(before) && !strings.HasSuffix(t.Name(), ".vlog_removed") {
		t.Error("the refusal changed the folder")
	}

	// With the flag an API may be gone, older or in need of a rebuild, but never wrong.
	s.setGeneration(acked.generation + 1)
	p = s.serve("--accept-data-loss")
	for _, api := range acked.apis {
		p.tryGeneration(api)
	}
	if status, _, _ := p.try("GET /v1/apis/merged", ""); status == http.StatusNotFound {
		p.register("merged", merged(sweepRows))
	}
	if p.Refresh("merged", `{"kind": "rebuild"}`); p.generation("merged", sweepRows, stride) != acked.generation+1 {
		t.Error("a rebuild after the salvage did not store its rows")
	}
	p.stop()
	return "refused"
}

// tryGeneration reads an API by its key and by its index. Rows that are not one whole generation fail the test.
func (p *server) tryGeneration(api string) (g int, failure string) {
	p.t.Helper()
	for _, order := range []string{"id", "value"} {
		status, body, err := p.try("GET /v1/apis/"+api+"/rows?format=csv&limit=10000&order="+order, "")
		if must(p.t, err); status != http.StatusOK {
			return 0, string(body)
		}
		found, err := generationOf(string(body), sweepRows, stride)
		if g = cmp.Or(g, found); err != nil || found != g {
			p.t.Fatalf("%s by %s is at generation %d: %v", api, order, found, err)
		}
	}
	return g, ""
}

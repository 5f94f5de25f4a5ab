//go:build unix

package doctest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// witness keeps a failure from failing the test that wants it.
type witness struct {
	testing.TB
	failure string
}

func (w *witness) Fatalf(format string, args ...any) {
	w.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestAPageFailsWhenItsExamplesDoNotHold(t *testing.T) {
	for page, want := range map[string]string{
		"~sh\nA='1  2'\n~\nThen:\n\n~sh\necho \"$A\"; echo skipped; echo took 5ms\n~\n\n~text\n1 2\ntook …\n~\n": "",
		"<!-- file a/b.yaml -->\n~yaml\nx: 1\n~\n~sh\ncat a/b.yaml\n~\n~text\nx: 1\n~\n":                         "",
		"<!-- exit 3 -->\n\n~sh\nexit 3\n~\n<!-- not run: it fails -->\n~sh\nfalse\n~\n":                         "",
		"Text.\n\n~sh\nfalse\ntrue\n~\n":             "page.md:3: exit status 1",
		"<!-- exit 3 -->\n~sh\ntrue\n~\n":            "exit status 0, not 3",
		"~sh\necho a; echo b\n~\n~text\nb\na\n~\n":   "lacks the line\na",
		"~sh\necho 12 rows\n~\n\n~text\n2 rows\n~\n": "lacks the line\n2 rows",
		"~json\n{}\n~\n":                             "no example",
	} {
		path := filepath.Join(t.TempDir(), "page.md")
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(page, "~", "```")), 0o600); err != nil {
			t.Fatal(err)
		}
		w, done := &witness{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			Shell{}.Run(w, path)
		}()
		if <-done; (want == "") != (w.failure == "") || !strings.Contains(w.failure, want) {
			t.Errorf("%q failed with %q, not %q", page, w.failure, want)
		}
	}
}

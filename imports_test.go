package tideline

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers run from the top down. A package may import only from the layers below
// its own, and from its own folders.
var layers = [][]string{
	{"cmd", "bench"},
	{"internal/cli"},
	{"internal/demo", "internal/apptest", "internal/doctest"},
	{"internal/app", "internal/client", "internal/project", "fixtures"},
	{"server", "internal/config"},
	{"internal/service"},
	{"internal/register"},
	{"internal/adhoc"},
	{"internal/runner"},
	{"internal/ledger", "internal/notify"},
	{"internal/catalog", "internal/executor"},
	{"internal/auth", "internal/records", "internal/display/health"},
	{"internal/refresh", "internal/read", "internal/api"},
	{"internal/engine/trino", "internal/engine/duckdb", "internal/engine/enginetest"},
	{"internal/plan", "cache", "costing", "internal/format"},
	{"queries", "internal/engine"},
	{"templates", "internal/display"},
	{"internal/period", "internal/table", "internal/sqltext", "internal/rowfilter"},
	{"internal/fault", "internal/gather", "internal/names", "internal/textfile", "."},
}

// soleImporters are the libraries that one folder keeps from all the others.
var soleImporters = map[string]string{
	"github.com/dgraph-io/badger": "cache",
	"github.com/gin-gonic/gin":    "server",
	"github.com/trinodb":          "internal/engine/trino",
	"github.com/duckdb":           "internal/engine/duckdb",
	"github.com/spf13/cobra":      "internal/cli",
}

var (
	purePackages = []string{"internal/plan", "internal/period", "internal/display", "costing", "queries"}
	clockReading = regexp.MustCompile(`\btime\.(Now|Since|Until|After|Sleep|Tick|NewTimer|NewTicker)\(`)
)

func within(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

// place finds the most specific entry of layers that holds a package.
func place(pkg string) (layer int, folder string) {
	for i, folders := range layers {
		for _, f := range folders {
			if within(pkg, f) && len(f) > len(folder) {
				layer, folder = i, f
			}
		}
	}
	return layer, folder
}

// eachSource visits the Go files that are not tests.
func eachSource(t *testing.T, visit func(file, pkg string, text []byte)) {
	t.Helper()
	err := fs.WalkDir(os.DirFS("."), ".", func(file string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && file != "." && (strings.HasPrefix(d.Name(), ".") || d.Name() == "testdata" || d.Name() == "tideline-data"):
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		text, err := os.ReadFile(file)
		if err == nil {
			visit(file, filepath.ToSlash(filepath.Dir(file)), text)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportsRunOneWay(t *testing.T) {
	eachSource(t, func(file, pkg string, text []byte) {
		layer, folder := place(pkg)
		if folder == "" {
			t.Errorf("%s is in no layer; add its folder to layers", file)
			return
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, text, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range parsed.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			if own, ok := strings.CutPrefix(path, "tideline/"); ok {
				if theirs, theirFolder := place(own); theirFolder != folder && theirs <= layer {
					t.Errorf("%s imports %s, which is not below it", file, own)
				}
			}
			for library, owner := range soleImporters {
				if within(path, library) && !within(pkg, owner) && pkg != "bench" { // whose baselines use them bare
					t.Errorf("%s imports %s, which is for %s alone", file, path, owner)
				}
			}
		}
	})
}

func TestPurePackagesReadNoClock(t *testing.T) {
	eachSource(t, func(file, pkg string, text []byte) {
		if call := clockReading.Find(text); call != nil && slices.Contains(purePackages, pkg) {
			t.Errorf("%s calls %s); take the time as an argument", file, call)
		}
	})
}

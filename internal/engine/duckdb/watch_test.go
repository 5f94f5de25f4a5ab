//go:build cgo

package duckdb_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tideline/internal/engine"
	"tideline/internal/engine/duckdb"
	"tideline/internal/engine/enginetest"
)

// watchedFolder is a source whose files a test changes.
type watchedFolder struct {
	dir    string
	engine engine.Engine
	files  int
}

func newWatchedFolder(t *testing.T) *watchedFolder {
	f := &watchedFolder{dir: t.TempDir()}
	var err error
	if f.engine, err = duckdb.Open(duckdb.Config{Path: f.dir}); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *watchedFolder) write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// add writes a new Parquet file into each folder.
func (f *watchedFolder) add(t *testing.T, query string, folders ...string) {
	t.Helper()
	var statements []string
	for _, folder := range folders {
		if err := os.MkdirAll(filepath.Join(f.dir, folder), 0o700); err != nil {
			t.Fatal(err)
		}
		f.files++
		statements = append(statements, fmt.Sprintf("COPY (%s) TO '%s/%s/%d.parquet'", query, f.dir, folder, f.files))
	}
	if err := duckdb.Exec(t.Context(), statements...); err != nil {
		t.Fatal(err)
	}
}

func (f *watchedFolder) remove(t *testing.T, folders ...string) {
	t.Helper()
	for _, folder := range folders {
		if err := os.RemoveAll(filepath.Join(f.dir, folder)); err != nil {
			t.Fatal(err)
		}
	}
}

func salesFolders(days ...int) (folders []string) {
	for _, day := range days {
		folders = append(folders, fmt.Sprintf("sales/day=2026-01-%02d", day))
	}
	return folders
}

const threeSales = "SELECT 1 AS shop, amount FROM range(1, 4) t(amount)"

func TestAFolderIsAWatcher(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	f := newWatchedFolder(t)
	f.add(t, threeSales, salesFolders(1, 2, 3, 4, 5, 6, 7, 8, 9)...)
	f.write(t, "shops.csv", "shop,name\n1,North\n")
	enginetest.RunWatcher(t, enginetest.WatchSubject{
		Engine: f.engine,
		Append: func(t *testing.T, days ...int) { f.add(t, threeSales, salesFolders(days...)...) },
		DeleteRow: func(t *testing.T, days ...int) {
			f.remove(t, salesFolders(days...)...)
			f.add(t, threeSales+" WHERE amount <> 2", salesFolders(days...)...)
		},
		Drop:       func(t *testing.T, days ...int) { f.remove(t, salesFolders(days...)...) },
		RenameShop: func(t *testing.T) { f.write(t, "shops.csv", "shop,name\n1,Upper\n") },
	})
}

func TestAFileThatKeepsItsSizeAndTimeHasChanged(t *testing.T) {
	f := newWatchedFolder(t)
	for _, w := range []struct{ from, label string }{
		{"sales", "sales"},
		{"read_csv('" + f.dir + "/sales.csv')", "files read by path"},
		{"'" + f.dir + "/sales.csv'", "files read by path"},
	} {
		watching := &enginetest.Watching{Engine: f.engine, SQL: "SELECT * FROM " + w.from + " WHERE day >= %[1]s AND day < %[2]s"}
		for _, amount := range []string{"1", "2"} {
			f.write(t, "sales.csv", "day,amount\n2026-01-01,"+amount+"\n")
			if err := os.Chtimes(filepath.Join(f.dir, "sales.csv"), time.Time{}, time.Unix(1e9, 0)); err != nil {
				t.Fatal(err)
			}
			watching.Expect(t, w.label+":all")
			watching.Expect(t, w.label+":none")
		}
	}
}

func TestPartitionsAreWatchedOnBothSidesOfAJoin(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	f := newWatchedFolder(t)
	split := func(day int) string { return fmt.Sprintf("crm/visits/region=eu/day=2026-01-%02d", day) }
	f.add(t, threeSales, append(salesFolders(1, 2, 3), split(1), split(2), split(3))...)
	w := &enginetest.Watching{Engine: f.engine, SQL: `SELECT s.day, count(*) FROM sales s JOIN crm.visits v USING (shop)
		WHERE s.day >= %[1]s AND s.day < %[2]s AND v.day >= %[1]s AND v.day < %[2]s GROUP BY 1`}
	w.Expect(t, "visits:all sales:all")
	// Each side of the join is now empty on that day, which must not hide the other's change.
	f.remove(t, split(2), salesFolders(2)[0])
	w.Expect(t, "visits:2 sales:2")

	f.add(t, threeSales, "sales/day=NULL")
	if sales := w.Expect(t, "visits:none sales:")[1]; !sales.NullTime {
		t.Error("a NULL partition is not reported")
	}
	// A wider type in one file changes the values that all the others give.
	f.add(t, "SELECT 1 AS shop, 0.5 AS amount", salesFolders(3)...)
	w.Expect(t, "visits:none sales:all")
	f.remove(t, "sales")
	if sales := w.Expect(t, "visits:none sales:all")[1]; !sales.Failed {
		t.Error("a table that is gone has not failed")
	}
}

func TestADatabaseFileIsWatchedAsAWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.duckdb")
	write := func(sql string) {
		if err := duckdb.Exec(t.Context(), "ATTACH '"+path+"' AS shop", sql); err != nil {
			t.Fatal(err)
		}
	}
	write("CREATE TABLE shop.sales AS SELECT DATE '2026-01-01' AS day")
	e, err := duckdb.Open(duckdb.Config{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	w := &enginetest.Watching{Engine: e, SQL: "SELECT * FROM sales WHERE day >= %[1]s AND day < %[2]s"}
	w.Expect(t, "duckdb:all")
	if _, err := e.Run(t.Context(), engine.Query{SQL: "FROM sales", Zone: time.UTC}, &engine.Result{}); err != nil {
		t.Fatal(err)
	}
	w.Expect(t, "duckdb:none")
	write("DELETE FROM shop.sales")
	w.Expect(t, "duckdb:all")
}

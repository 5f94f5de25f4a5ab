//go:build cgo

package duckdb

import (
	"path/filepath"
	"testing"

	"tideline/internal/fault"
)

func TestAWriterAndAQueryKeepEachOtherOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "d.duckdb")
	attach := "ATTACH " + literal(path) + " AS d"
	writer, err := openSession(t.Context(), Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer writer.close()
	if err := writer.exec(attach, "CREATE TABLE d.t AS SELECT 1 AS a"); err != nil {
		t.Fatal(err)
	}
	e := open(t, path)
	if f := expectFault(t, e, "FROM t", fault.SourceUnavailable, "locked"); !f.Transient {
		t.Error("a lock is not transient")
	}
	writer.close()

	long, err := databaseFile{}.open(t.Context(), Config{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	defer long.close()
	expect(t, e, "FROM t", "a integer: 1")
	if Exec(t.Context(), attach) == nil {
		t.Error("a writer got in during one query once another had ended")
	}
}

//go:build cgo

package duckdb

import (
	"path/filepath"
	"testing"

	"tideline/internal/engine/enginetest"
	"tideline/internal/fault"
	"tideline/internal/table"
)

func TestAWriterAndAQueryKeepEachOtherOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "d.duckdb")
	attach := "ATTACH " + literal(path) + " AS d"
	writer, err := openLocalSession(t.Context())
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

	// The sink runs while the worker waits to send the rest of the result.
	during := &onFirstRow{do: func() {
		expect(t, e, "FROM t", "a integer: 1")
		if Exec(t.Context(), attach) == nil {
			t.Error("a writer got in during one query once another had ended")
		}
	}}
	if _, err := e.Run(t.Context(), enginetest.Query("FROM t, range(1000000)"), during); err != nil {
		t.Fatal(err)
	}
	if err := Exec(t.Context(), attach); err != nil {
		t.Errorf("an idle worker keeps a writer out: %v", err)
	}
}

type onFirstRow struct {
	counter
	do func()
}

func (s *onFirstRow) Row(row table.Row) error {
	if s.rows == 0 {
		s.do()
	}
	return s.counter.Row(row)
}

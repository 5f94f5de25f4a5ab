//go:build cgo

package duckdb

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"tideline/internal/fault"
)

func TestAParquetSchemaThatDuckDBRejectsIsAPermanentError(t *testing.T) {
	e, dir := over(t, map[string]string{"parts/.keep": ""})
	build(t, dir, "COPY (SELECT 'x' AS note) TO 'DIR/parts/a.parquet'")
	content, err := os.ReadFile(filepath.Join(dir, "parts/a.parquet"))
	// In the footer, this is the column's physical type, and then its repetition and name.
	byteArray, int32Type := []byte("\x15\x0c\x25\x00\x18\x04note"), []byte("\x15\x02\x25\x00\x18\x04note")
	if err != nil || !bytes.Contains(content, byteArray) {
		t.Fatalf("the file is %q, %v", content, err)
	}
	textOnIntegers := string(bytes.Replace(content, byteArray, int32Type, 1))
	write(t, dir, map[string]string{"odd.parquet": textOnIntegers, "parts/b.parquet": textOnIntegers})
	for _, name := range []string{"odd", "parts"} {
		if f := expectFault(t, e, "FROM "+name, fault.SQLError, name, "UTF8", "cannot read"); f.Transient {
			t.Errorf("%v is transient", &f)
		}
	}
}

func TestAFileThatGoesAwayDuringAQueryIsATransientError(t *testing.T) {
	e, dir := over(t, nil)
	build(t, dir, "COPY (SELECT i % 40 AS part, md5(i::TEXT) AS s FROM range(40000) t(i)) TO 'DIR/t' (FORMAT parquet, PARTITION_BY part)")
	during := &onFirstRow{do: func() { _ = os.RemoveAll(filepath.Join(dir, "t")) }}
	_, err := e.Run(t.Context(), bound("SELECT repeat(s, 300) FROM t"), during)
	if f := fault.From(err); f == nil || f.Code != fault.SourceUnavailable || !f.Transient {
		t.Errorf("got %#v", f)
	}
}

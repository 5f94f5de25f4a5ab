//go:build cgo

package duckdb

import (
	"testing"

	"tideline/internal/engine"
	"tideline/internal/engine/enginetest"
	"tideline/internal/fault"
	"tideline/internal/table"
)

func TestHexMatchesBinaryValuesAndStaysTextElsewhere(t *testing.T) {
	rows, _ := enginetest.Fetch(t, overTables(t, Config{}), enginetest.Query(
		`FROM (VALUES (1, '\x49\xab'::BLOB, '0x49ab'), (2, '\x00'::BLOB, 'none')) t(id, hash, label)`))
	hashes := held("t", rows, new(int))
	hashes.Hex = true
	e := overTables(t, Config{}, hashes)
	for want, queries := range map[string][]engine.Query{
		"id integer: 1": {
			bound("SELECT id FROM t WHERE hash = '0x49AB' AND label='0x49ab' -- '0xzz'"),
			bound("SELECT id FROM t WHERE '0x49ab'=hash AND id = $1", param(t, "", table.Integer, "1")),
			bound("SELECT id FROM t WHERE hash = '0x49ab' AND id = ?", param(t, "", table.Integer, "1")),
			bound("SELECT id FROM t WHERE hash > '0x00' AND id < $top", param(t, "top", table.Integer, "9")),
			bound("SELECT id FROM t WHERE hash = $h", param(t, "h", table.Text, "0x49ab")),
			bound("SELECT id FROM t WHERE hash = unhex('49ab')"),
			bound("SELECT id FROM t WHERE hash = '0x49ab' AND length('0x49') = 4"),
		},
		"id integer: 1; 2": {bound("SELECT id FROM t WHERE hash IN ('0x00', '0x49ab') ORDER BY id")},
	} {
		for _, q := range queries {
			var got enginetest.Result
			if _, err := e.Run(t.Context(), q, &got); err != nil || show(&got) != want {
				t.Errorf("%s gave %s, %v", q.SQL, show(&got), err)
			}
		}
	}
	expectFault(t, e, "FROM t WHERE hash = '0x49a'", fault.SQLError, "0x49a", "two hexadecimal digits")
	expectFault(t, e, "FROM t WHERE hash IN ['0x49ab']", fault.SQLError, "BLOB")
}

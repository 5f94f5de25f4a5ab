//go:build cgo

package duckdb

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"tideline/internal/engine"
)

// An operator is a step of a plan.
type operator struct {
	Children []operator `json:"children"`
	Info     struct {
		Function    string          `json:"Function"`
		Table       string          `json:"Table"`
		Filters     json.RawMessage `json:"Filters"` // a string, or a list of them
		FileFilters json.RawMessage `json:"File Filters"`
		Files       string          `json:"Scanning Files"` // 3/10
		Rows        string          `json:"Estimated Cardinality"`
	} `json:"extra_info"`
}

func (q *query) operators() ([]operator, error) {
	reply, err := q.ask("EXPLAIN (FORMAT JSON) " + q.sql)
	if err != nil {
		return nil, unplaced(err)
	}
	var all []operator
	if err := json.Unmarshal([]byte(reply[0][1]), &all); err != nil {
		return nil, fmt.Errorf("reading DuckDB's plan: %w", err)
	}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].Children...)
	}
	return all, nil
}

func (q *query) scans() ([]engine.Scan, error) {
	if len(q.views) == 0 {
		return q.nativeScans()
	}
	var scans []engine.Scan
	for _, v := range q.views {
		// A plan names a scan's function and not its files, so each table in turn goes by a synonym.
		if err := q.define(v, synonyms[v.reader]); err != nil {
			return nil, unplaced(err)
		}
		plan, err := q.operators()
		if err != nil {
			return nil, err
		}
		for _, op := range plan {
			if strings.EqualFold(op.Info.Function, string(synonyms[v.reader])) {
				scans = append(scans, q.fileScan(v, op))
			}
		}
		if err := q.define(v, v.reader); err != nil {
			return nil, unplaced(err)
		}
	}
	return scans, nil
}

func (q *query) nativeScans() ([]engine.Scan, error) {
	plan, err := q.operators()
	var scans []engine.Scan
	for _, op := range plan {
		if op.Info.Table == "" {
			continue
		}
		_, name, _ := strings.Cut(strings.ReplaceAll(op.Info.Table, `"`, ""), ".")
		scan := engine.Scan{Table: strings.TrimPrefix(name, "main."), Whole: !op.filtered()}
		// Under a filter, the plan guesses at the rows returned, not at those read.
		if rows, err := strconv.ParseInt(op.Info.Rows, 10, 64); err == nil && scan.Whole {
			scan.Known, scan.Rows = true, rows
		}
		scans = append(scans, scan)
	}
	return scans, err
}

func (op operator) filtered() bool {
	return len(op.Info.Filters) > len(`""`) || len(op.Info.FileFilters) > len(`""`)
}

// fileScan takes the table's size from its files, since the plan's is a guess from the first.
func (q *query) fileScan(v *view, op operator) engine.Scan {
	scan := engine.Scan{Table: v.name.String(), Known: true, Rows: v.rows, Bytes: v.bytes, Whole: true}
	if v.reader != readParquet {
		return scan
	}
	scan.Whole = !op.filtered()
	read, all := int64(1), int64(1)
	_, unpruned := fmt.Sscanf(op.Info.Files, "%d/%d", &read, &all)
	size, err := q.ask("SELECT sum(num_rows), sum(file_size_bytes) FROM parquet_file_metadata(" + list(v.files) + ")")
	scan.Known = err == nil && all > 0 && (scan.Whole || unpruned == nil)
	if scan.Known {
		rows, _ := strconv.ParseInt(size[0][0], 10, 64)
		bytes, _ := strconv.ParseInt(size[0][1], 10, 64)
		scan.Rows, scan.Bytes = rows*read/all, bytes*read/all
	}
	return scan
}

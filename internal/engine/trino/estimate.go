package trino

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"tideline/internal/engine"
)

// input is one table in the output of EXPLAIN (TYPE IO).
type input struct {
	Table struct {
		Catalog     string
		SchemaTable struct{ Schema, Table string }
	}
	Constraint struct {
		None              bool // no row can match
		ColumnConstraints []constraint
	}
	Estimate struct{ OutputRowCount, OutputSizeInBytes json.RawMessage } // a number, or "NaN"
}

type constraint struct {
	Domain struct {
		Ranges []struct{ Low, High struct{ Value *string } }
	}
}

// narrows is false for a constraint that only rules out NULL, as a join's does.
func (c constraint) narrows() bool {
	r := c.Domain.Ranges
	return len(r) != 1 || r[0].Low.Value != nil || r[0].High.Value != nil
}

func (in input) path() []string {
	return []string{in.Table.Catalog, in.Table.SchemaTable.Schema, in.Table.SchemaTable.Table}
}

func figure(raw json.RawMessage) (int64, bool) {
	n, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || n >= math.MaxInt64 {
		return 0, false
	}
	return int64(math.Round(n)), true
}

// Estimate implements engine.Engine. Its bytes are those of the columns read, before compression.
func (e *Engine) Estimate(ctx context.Context, q engine.Query) (engine.Estimate, error) {
	query, err := queryOf(q)
	if err != nil {
		return engine.Estimate{}, err
	}
	inputs, err := e.inputs(ctx, query, q.Zone)
	if err != nil {
		return engine.Estimate{}, err
	}
	var estimate engine.Estimate
	for _, in := range inputs {
		scan := engine.Scan{Table: strings.Join(in.path(), ".")}
		rows, counted := figure(in.Estimate.OutputRowCount)
		if size, sized := figure(in.Estimate.OutputSizeInBytes); counted && sized {
			scan.Known, scan.Rows, scan.Bytes = true, rows, size
		}
		narrowed := in.Constraint.None || slices.ContainsFunc(in.Constraint.ColumnConstraints, constraint.narrows)
		// A filter on a column by which the files are not arranged shows in the plan, yet skips nothing.
		scan.Whole = !narrowed || rows > 0 && e.hasAtMost(ctx, in, rows)
		estimate.Scans = append(estimate.Scans, scan)
	}
	if ctx.Err() != nil {
		return engine.Estimate{}, context.Cause(ctx)
	}
	slices.SortStableFunc(estimate.Scans, func(a, b engine.Scan) int { return strings.Compare(a.Table, b.Table) })
	return estimate, nil
}

// hasAtMost reports whether the whole table is known to have no more rows than
// that. It cannot be known of a table that the user may read only through a view.
func (e *Engine) hasAtMost(ctx context.Context, in input, rows int64) bool {
	path := in.path()
	for i, name := range path {
		path[i] = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
	whole, err := e.inputs(ctx, "SELECT * FROM "+strings.Join(path, "."), time.UTC)
	if err != nil || len(whole) != 1 {
		return false
	}
	total, counted := figure(whole[0].Estimate.OutputRowCount)
	return counted && total <= rows
}

func (e *Engine) inputs(ctx context.Context, query string, zone *time.Location) ([]input, error) {
	s := explainStatement("EXPLAIN (TYPE IO, FORMAT JSON)", query, zone)
	var plan struct{ InputTableColumnInfos []input }
	text, _, err := e.readPlan(ctx, s)
	if err == nil && json.Unmarshal([]byte(text), &plan) != nil {
		err = e.explain(errProtocol, s)
	}
	return plan.InputTableColumnInfos, err
}

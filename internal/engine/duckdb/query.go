//go:build cgo

package duckdb

import (
	"context"
	"slices"
	"strings"
	"time"

	capi "github.com/duckdb/duckdb-go-bindings"

	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/table"
)

// A query is a user's SQL on its way through a session of its own.
type query struct {
	*session
	sql       string
	params    []engine.Param
	withRows  bool // false if it will not be run, so that its tables need only their columns
	outline   outline
	statement capi.PreparedStatement
	started   bool // whether it may have scanned anything
	finished  bool // whether it ran to its end, and so has statistics

	views []*view
	// absent says why a table that the SQL names was not defined. That is an error
	// only if DuckDB misses the table, as the name may be that of a WITH clause.
	absent []absence
	notes  []string // about its tables, to add to an error about types
}

type absence struct {
	name tableName
	why  error
}

func (q *query) setUp(ctx context.Context, from source, zone *time.Location) error {
	if err := q.confine(); err != nil {
		return err
	}
	if err := q.exec("SET TimeZone = "+literal(zone.String()), "SET Calendar = 'gregorian'"); err != nil {
		return fault.New(fault.SQLError, "DuckDB does not know the time zone %q", zone).
			WithHint("Set timezone to an IANA name, such as Europe/Paris.")
	}
	var err error
	if q.outline, err = q.parse(q.sql); err != nil {
		return err
	}
	if err := from.bind(ctx, q); err != nil {
		return err
	}
	if q.outline.limited && q.withRows {
		// Threads race to fill a LIMIT, and read ahead of it, so the cost would differ from run to run.
		if err := q.exec("SET threads = 1", "SET read_ahead_depth = 0"); err != nil {
			return err
		}
	}
	for {
		if q.statement, err = q.prepare(q.sql); !q.typeBlanks(err) {
			break
		}
	}
	if err != nil {
		return err
	}
	return bindParams(q.statement, q.params)
}

func (q *query) describe() ([]table.Column, error) {
	if capi.NParams(q.statement) > 0 {
		return q.describeBound()
	}
	// From files with no rows, the type of sum(amount) is only DuckDB's default.
	guessed := len(q.views) > 0 && !slices.ContainsFunc(q.views, func(v *view) bool { return !v.rowless })
	columns := make([]table.Column, capi.PreparedStatementColumnCount(q.statement))
	for i := range columns {
		name := capi.PreparedStatementColumnName(q.statement, capi.IdxT(i))
		v, err := newVector(name, capi.PreparedStatementColumnLogicalType(q.statement, capi.IdxT(i)))
		if err != nil {
			return nil, err
		}
		if columns[i] = (table.Column{Name: name, Type: v.typ}); guessed {
			columns[i].Type = table.Type{Kind: table.Unknown}
		}
	}
	return columns, nil
}

// stream runs the query. The sink's errors come back as they are.
func (q *query) stream(ctx context.Context, sink engine.Sink) error {
	if capi.NParams(q.statement) == 0 {
		// A type that cannot be read is refused before the query costs anything.
		if _, err := q.describe(); err != nil {
			return err
		}
	}
	err := q.exec("CALL truncate_duckdb_logs()", "SET enable_profiling = 'no_output'",
		"SET lock_configuration = true", "BEGIN TRANSACTION READ ONLY")
	if err != nil {
		return q.explain(err)
	}
	var result capi.Result
	defer capi.DestroyResult(&result)
	if q.started = true; capi.ExecutePreparedStreaming(q.statement, &result) == capi.StateError {
		return q.explain(resultFailure(&result))
	}
	rows, err := newCursor(&result)
	if err != nil {
		return err
	}
	defer rows.close()
	if slices.ContainsFunc(q.views, func(v *view) bool { return len(v.blanks) > 0 }) {
		rows.forgetEmptyTypes()
	}
	if err = sink.Columns(slices.Clone(rows.columns)); err == nil {
		err = q.explain(rows.each(ctx, sink.Row))
	}
	q.finished = err == nil || rows.skipRest(ctx)
	return err
}

// typeBlanks mends a call such as year(day) on a column with no values, and so
// no type, by making it a timestamp. It reports whether to try again.
func (q *query) typeBlanks(err error) (retry bool) {
	f, ok := asFailure(err)
	if !ok || !strings.Contains(f.Message, `"NULL"`) {
		return false
	}
	call := strings.ToLower(f.span(q.sql))
	for _, v := range q.views {
		for _, name := range v.blanks {
			if strings.Contains(call, strings.ToLower(name)) && !slices.Contains(v.timed, name) {
				v.timed = append(v.timed, name)
				retry = q.define(v, v.reader) == nil
			}
		}
	}
	return retry
}

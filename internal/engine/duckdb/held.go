//go:build cgo

package duckdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	capi "github.com/duckdb/duckdb-go-bindings"

	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/table"
)

// heldTables is a source of rows that Tideline holds. They are copied into the
// query's database, which spills what does not fit its memory.
type heldTables []engine.Table

func (heldTables) open(ctx context.Context, c Config) (*session, error) {
	return openSession(ctx, c)
}

func (tables heldTables) bind(ctx context.Context, q *query) error {
	var named []engine.Table
	for _, name := range q.outline.tables {
		is := func(t engine.Table) bool { return strings.EqualFold(t.Name, name.name) }
		i := slices.IndexFunc(tables, is)
		if i < 0 {
			q.absent = append(q.absent, absence{name, fault.New(fault.SQLError, "there is no table %q here", name).
				WithHint(`This SQL reads only cached APIs. Name each as {{ ref "name" }}.`)})
		} else if !slices.ContainsFunc(named, is) {
			named = append(named, tables[i])
		}
	}
	for _, t := range named {
		columns := make([]string, len(t.Columns))
		for i, c := range t.Columns {
			columns[i] = identifier(c.Name) + " " + sqlType(c.Type, false)
		}
		if err := q.exec(fmt.Sprintf("CREATE TABLE %s (%s)", identifier(t.Name), strings.Join(columns, ", "))); err != nil {
			return unplaced(err)
		}
	}
	if !q.withRows {
		return nil
	}
	// A mistake in the SQL should not wait for the rows.
	if _, err := q.prepare(q.sql); err != nil {
		return err
	}
	for _, t := range named {
		if err := q.load(ctx, t); err != nil {
			return unplaced(err)
		}
	}
	return nil
}

// A loader hands rows to DuckDB a chunk at a time.
type loader struct {
	table     engine.Table
	appender  capi.Appender
	chunk     capi.DataChunk
	arena     []byte
	rows      []table.Row // in arena
	values    []table.Value
	unflushed int
}

const (
	chunkBytes = 2 << 20
	flushBytes = 16 << 20
)

func (s *session) load(ctx context.Context, t engine.Table) error {
	nulls := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		nulls[i] = "NULL::" + sqlType(c.Type, true)
	}
	staged, err := s.prepare("SELECT " + strings.Join(nulls, ", "))
	if err != nil {
		return err
	}
	types := make([]capi.LogicalType, len(t.Columns))
	for i := range types {
		types[i] = capi.PreparedStatementColumnLogicalType(staged, capi.IdxT(i))
		defer capi.DestroyLogicalType(&types[i])
	}
	l := &loader{table: t, chunk: capi.CreateDataChunk(types)}
	defer capi.DestroyDataChunk(&l.chunk)
	defer capi.AppenderDestroy(&l.appender)
	if err := l.check(capi.AppenderCreate(s.conn, "main", t.Name, &l.appender)); err != nil {
		return err
	}
	chunkRows := int(capi.VectorSize())
	err = t.Rows(ctx, func(row table.Row) error {
		from := len(l.arena)
		l.arena = append(l.arena, row...)
		if l.rows = append(l.rows, l.arena[from:]); len(l.rows) < chunkRows && len(l.arena) < chunkBytes {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return l.send(false)
	})
	if err != nil {
		return err
	}
	return l.send(true)
}

func (l *loader) send(last bool) error {
	capi.DataChunkReset(l.chunk)
	l.values = slices.Grow(l.values[:0], len(l.rows))[:len(l.rows)]
	for i, c := range l.table.Columns {
		for j, row := range l.rows {
			l.values[j], l.rows[j] = row.Next()
		}
		if err := fill(capi.DataChunkGetVector(l.chunk, capi.IdxT(i)), c.Type, l.values); err != nil {
			return fault.New(fault.SQLError, "the column %q of %q: %v", c.Name, l.table.Name, err).
				WithHint("Cast the column to a narrower type, or to text, in that API's SQL.")
		}
	}
	capi.DataChunkSetSize(l.chunk, capi.IdxT(len(l.rows)))
	err := l.check(capi.AppendDataChunk(l.appender, l.chunk))
	l.unflushed += len(l.arena)
	l.arena, l.rows = l.arena[:0], l.rows[:0]
	if err != nil || (!last && l.unflushed < flushBytes) {
		return err
	}
	l.unflushed = 0
	return l.check(capi.AppenderFlush(l.appender))
}

func (l *loader) check(state capi.State) error {
	if state == capi.StateSuccess {
		return nil
	}
	data := capi.AppenderErrorData(l.appender)
	defer capi.DestroyErrorData(&data)
	f := parseFailure(capi.ErrorDataMessage(data))
	if capi.ErrorDataErrorType(data) == capi.ErrorTypeOutOfMemory || strings.Contains(f.Message, "failed to pin block") {
		f.Type = "Out of Memory"
	}
	f.Message = fmt.Sprintf("loading %q: %s", l.table.Name, f.Message)
	return f
}

// unplaced drops the location of a failure in Tideline's own SQL, which is none in the user's.
func unplaced(err error) error {
	if f, ok := asFailure(err); ok {
		f.Location = ""
	}
	return err
}

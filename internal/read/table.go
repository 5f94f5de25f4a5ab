package read

import (
	"context"

	"tideline/internal/engine"
	"tideline/internal/table"
)

// Table offers an engine the latest rows, or those of all snapshots with the
// column _snapshot. They stay readable until release is called, even after Release.
func (s *Source) Table(name string, withSnapshots bool) (t engine.Table, release func(), err error) {
	var r Request
	if withSnapshots {
		r.Snapshot = allSnapshots
	}
	q, err := s.ExportOf(r)
	if err != nil {
		return t, nil, err
	}
	s.Version.Retain()
	return q.table(name), func() { q.Close(); s.Release() }, nil
}

// table offers an engine the rows of an export, for as long as the query is open.
func (q *Query) table(name string) engine.Table {
	rows := func(ctx context.Context, yield func(table.Row) error) error {
		_, err := q.Read(ctx, yield)
		return q.source.WithAPIName(err)
	}
	return engine.Table{Name: name, Columns: q.Columns(), Rows: rows}
}

package engine

import (
	"context"

	"tideline/internal/table"
)

// Version is one state of a Table's rows. It never changes, and can be read while it is pinned.
type Version interface {
	// Series names the table and the filter that is in force on it. Versions of
	// different series never share a copy.
	Series() string
	// ID is equal for two versions of a series only if their rows are.
	ID() uint64
	// Key is the primary key, as positions in the table's columns.
	Key() []int
	// RowCount reports false if the rows are filtered, and so have not been counted.
	RowCount() (rows int64, counted bool)
	// Rows streams all the rows. A row's memory is reused after the call.
	Rows(ctx context.Context, yield func(table.Row) error) error
	// Changes streams what turns another version of the series, older or newer,
	// into this one. A key comes at most once, and may come though it did not
	// change. A deleted row need have only its key.
	Changes(ctx context.Context, from Version, yield func(row table.Row, deleted bool) error) error
	// Retain adds a pin to a version that is pinned already. Release removes one.
	Retain()
	Release()
}

package refresh

import (
	"slices"

	"tideline/internal/table"
)

// arranger turns the rows of a result into rows as they are stored.
type arranger struct {
	from      []int // the result's position of each stored column; nil if its rows are already as stored
	want, got []table.Column
	reshape   []bool // by stored column: its nested fields come in another order
	numbered  bool

	values []table.Value
	row    table.Row
	id     []byte
}

// newArranger takes what Match gave for the columns got.
func newArranger(want, got []table.Column, from []int, numbered bool) arranger {
	a := arranger{from: from, want: want, got: got, numbered: numbered, reshape: make([]bool, len(want)), values: make([]table.Value, len(got))}
	for i, c := range want {
		_, same := c.Type.Widen(got[from[i]].Type)
		a.reshape[i] = !same
	}
	if !numbered && slices.IsSorted(from) && !slices.Contains(a.reshape, true) {
		a.from = nil
	}
	return a
}

// apply puts the columns in the stored order, after the number if the rows have no key.
// The result is valid until the next call.
func (a *arranger) apply(row table.Row, number int64) table.Row {
	if a.from == nil {
		return row
	}
	row.Split(a.values)
	a.row = a.row[:0]
	if a.numbered {
		a.id = table.AppendInt(a.id[:0], number)
		a.row = a.row.Append(a.id)
	}
	for i, from := range a.from {
		v := a.values[from]
		if a.reshape[i] {
			v = table.Reshape(v, a.got[from].Type, a.want[i].Type)
		}
		a.row = a.row.Append(v)
	}
	return a.row
}

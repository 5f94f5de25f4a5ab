package read

import (
	"slices"

	"tideline/cache"
	"tideline/internal/format"
	"tideline/internal/table"
)

// A view is the table that a query sees: one version, or all snapshots one after another.
type view struct {
	columns []table.Column
	layouts []*layout
	united  bool   // the first column is _snapshot
	whole   *shape // all the columns as JSON; only the latest version has it
}

// A shape is the columns of a reply, with what writes them.
type shape struct {
	columns []table.Column
	encoder *format.Encoder
	// These two are set only if many requests share the shape.
	renderer *cache.Renderer
	meta     []byte
}

// A layout is one version of a view. Its positions are those of the view's columns.
type layout struct {
	version  *cache.Version
	snapshot Snapshot
	columns  []table.Column // as stored
	key      []int
	maps     []sortedMap // the rows by key, and then each index
	byKey    []term      // the default order

	// In a united view, these turn a stored row into one of the view.
	adapter *adapter
	asOf    table.Value
}

// A sortedMap holds all of a version's rows in the order of some columns, the last of which are the key.
type sortedMap struct {
	index    int
	columns  []int
	covering bool // it holds the rows, not just their keys
}

// unsorted stands for a map's column whose order is not that of the view's.
const unsorted = -1

func layoutOf(v *cache.Version, k Snapshot) *layout {
	stored := v.Layout()
	l := &layout{version: v, snapshot: k, columns: stored.Columns, maps: []sortedMap{{columns: stored.Key, covering: true}}}
	for i, x := range stored.Indexes {
		l.maps = append(l.maps, sortedMap{index: i + 1, columns: slices.Concat(x.Columns, stored.Key), covering: x.Covering})
	}
	l.setKey(stored.Key)
	return l
}

func (l *layout) setKey(key []int) {
	l.key, l.byKey = key, make([]term, len(key))
	for i, column := range key {
		l.byKey[i].column = column
	}
}

// terms completes an order with the key, which breaks its ties.
func (l *layout) terms(order []term) []term {
	if len(order) == 0 {
		return l.byKey
	}
	terms := slices.Clip(order)
	for _, k := range l.byKey {
		if !slices.ContainsFunc(order, func(t term) bool { return t.column == k.column }) {
			terms = append(terms, k)
		}
	}
	return terms
}

// rowMaker gives rows the columns of the view, and then those that were selected.
// Each result is good until the next call of the same method.
type rowMaker struct {
	values            []table.Value
	adapted, selected table.Row
}

func (m *rowMaker) split(n int) []table.Value {
	m.values = slices.Grow(m.values[:0], n)[:n]
	return m.values
}

func (m *rowMaker) adapt(l *layout, row table.Row) table.Row {
	if l.adapter == nil {
		return row
	}
	m.adapted = l.adapter.appendRow(m.adapted[:0].Append(l.asOf), row, m.split(len(l.columns)))
	return m.adapted
}

func (m *rowMaker) project(selection []int, row table.Row) table.Row {
	if selection == nil {
		return row
	}
	values := m.split(slices.Max(selection) + 1)
	row.Split(values)
	m.selected = m.selected[:0]
	for _, at := range selection {
		m.selected = m.selected.Append(values[at])
	}
	return m.selected
}

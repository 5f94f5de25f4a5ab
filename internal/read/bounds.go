package read

import (
	"bytes"
	"slices"

	"tideline/internal/table"
)

// A span is a half-open range of keys. A nil end is open.
type span struct{ from, to []byte }

func (s span) empty() bool { return s.to != nil && bytes.Compare(s.from, s.to) >= 0 }

// startingAt and endingAt narrow the span, and never widen it.
func (s span) startingAt(key []byte) span {
	if bytes.Compare(key, s.from) > 0 {
		s.from = key
	}
	return s
}

func (s span) endingAt(key []byte) span {
	if key != nil && (s.to == nil || bytes.Compare(key, s.to) < 0) {
		s.to = key
	}
	return s
}

// within narrows the span to the keys that begin with prefix.
func (s span) within(prefix []byte) span {
	return s.startingAt(prefix).endingAt(table.PrefixEnd(prefix))
}

// nullPart sorts after every value's part.
var nullPart = table.AppendPart(nil, nil)

// A bound is what the filters on one column say of its part of a key.
type bound struct {
	column int
	listed bool     // the part is one of points; otherwise it is in span
	points [][]byte // in order
	span   span
	exact  bool // every value within the bound passes the filters
}

// narrows reports whether the bound is likely to leave out much, which "not NULL" is not.
func (b *bound) narrows() bool {
	return b.listed || b.span.from != nil || !bytes.Equal(b.span.to, nullPart)
}

// boundsOf needs the filters sorted by column. A group bounds no column.
func boundsOf(filters []filter) []bound {
	var bounds []bound
	for len(filters) > 0 && filters[0].column != groupColumn {
		n := 1
		for n < len(filters) && filters[n].column == filters[0].column {
			n++
		}
		bounds, filters = append(bounds, boundOf(filters[:n])), filters[n:]
	}
	return bounds
}

func boundOf(filters []filter) bound {
	b := bound{column: filters[0].column, exact: true}
	t := filters[0].typ
	if at := slices.IndexFunc(filters, func(f filter) bool { return !f.negated && (f.op == Eq || f.op == In || f.op == Is) }); at >= 0 {
		b.listed = true
		for _, v := range filters[at].values {
			if matchAll(filters, v) {
				b.points = append(b.points, table.AppendKey(nil, t, v))
			}
		}
		return b
	}
	if !matchAll(filters, nil) {
		b.span.to = nullPart
	}
	for _, f := range filters {
		switch {
		case f.op == Gte:
			b.span = b.span.startingAt(table.AppendKey(nil, t, f.values[0]))
		case f.op == Gt:
			b.span = b.span.startingAt(table.PrefixEnd(table.AppendKey(nil, t, f.values[0])))
		case f.op == Lt:
			b.span = b.span.endingAt(table.AppendKey(nil, t, f.values[0]))
		case f.op == Lte:
			b.span = b.span.endingAt(table.PrefixEnd(table.AppendKey(nil, t, f.values[0])))
		case f.op == Like && !f.negated && len(f.values[0]) > 0:
			b.span = b.span.within(table.AppendKeyPrefix(nil, f.values[0]))
			b.exact = b.exact && len(f.values) == 2 && len(f.values[1]) == 0
		default:
			b.exact = b.exact && f.op == Is && f.values[0] == nil
		}
	}
	return b
}

func matchAll(filters []filter, v table.Value) bool {
	for i := range filters {
		if !filters[i].match(v) {
			return false
		}
	}
	return true
}

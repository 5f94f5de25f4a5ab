package table

import (
	"cmp"
	"slices"
)

// OrderedAs gives t with the fields of its nested rows in the order that they
// have in like. Fields that like lacks come last.
func (t Type) OrderedAs(like Type) Type {
	if t.Kind != like.Kind || len(t.Fields) == 0 {
		return t
	}
	byName := t.Kind == Struct && t.Keyed() && like.Keyed()
	t.Fields = slices.Clone(t.Fields)
	if byName {
		position := func(f Column) uint { return uint(Find(like.Fields, f.Name)) } // absent is the greatest
		slices.SortStableFunc(t.Fields, func(a, b Column) int { return cmp.Compare(position(a), position(b)) })
	}
	for i, f := range t.Fields {
		if j := counterpart(like, t, i); j >= 0 {
			t.Fields[i].Type = f.Type.OrderedAs(like.Fields[j].Type)
		}
	}
	return t
}

// WithFieldsOf gives t with the fields added, at any depth, that only the nested rows of more have.
func (t Type) WithFieldsOf(more Type) Type {
	if t.Kind != more.Kind || len(t.Fields) == 0 {
		return t
	}
	t.Fields = slices.Clone(t.Fields)
	for j, f := range more.Fields {
		if i := counterpart(t, more, j); i >= 0 {
			t.Fields[i].Type = t.Fields[i].Type.WithFieldsOf(f.Type)
		} else if t.Keyed() && more.Keyed() {
			t.Fields = append(t.Fields, f)
		}
	}
	return t
}

// counterpart finds in t the part i of other: by name in rows that have names, and else by position. It is -1 for none.
func counterpart(t, other Type, i int) int {
	switch {
	case t.Kind == Struct && t.Keyed() && other.Keyed():
		return Find(t.Fields, other.Fields[i].Name)
	case i < len(t.Fields):
		return i
	}
	return -1
}

// Reshape rewrites a value for a type whose nested rows have their fields in
// another order, or have more of them. The new ones are NULL.
func Reshape(v Value, from, to Type) Value {
	if v == nil || from.Kind != to.Kind || len(from.Fields) == 0 {
		return v
	}
	var parts []Value
	for rest := []byte(v); len(rest) > 0; {
		var part Value
		part, rest = NextPart(rest)
		parts = append(parts, part)
	}
	out := Value{}
	switch to.Kind {
	case Struct:
		for i, f := range to.Fields {
			var part Value
			if j := counterpart(from, to, i); j >= 0 && j < len(parts) {
				part = Reshape(parts[j], from.Fields[j].Type, f.Type)
			}
			out = AppendPart(out, part)
		}
	case Map:
		var entries []MapEntry
		for pair := range slices.Chunk(parts, 2) {
			entries = append(entries, MapEntry{Reshape(pair[0], from.Part(0), to.Part(0)), Reshape(pair[1], from.Part(1), to.Part(1))})
		}
		out = AppendMap(out, entries)
	default:
		for _, part := range parts {
			out = AppendPart(out, Reshape(part, from.Part(0), to.Part(0)))
		}
	}
	return out
}

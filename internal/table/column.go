// Package table holds columns, typed values, rows and keys.
//
// A value has one encoding, used in memory and on disk, in which equal values
// have equal bytes and byte order is value order. So filters, sorts and merges
// compare bytes and never decode. The package knows nothing of engines or storage.
package table

import (
	"fmt"
	"slices"
	"strings"
)

// The limits on a result.
const (
	MaxColumns  = 1000
	MaxKeyBytes = 4 << 10
	MaxRowBytes = 4 << 20
)

// Kind is a family of SQL types whose values compare with each other.
type Kind string

// The kinds. Their names are stored and sent to clients.
const (
	Unknown     Kind = "unknown" // a bare NULL, which matches every kind
	Boolean     Kind = "boolean"
	Integer     Kind = "integer"
	Decimal     Kind = "decimal"
	Double      Kind = "double"
	Text        Kind = "text"
	Binary      Kind = "binary"
	UUID        Kind = "uuid" // held as lower-case text
	JSON        Kind = "json" // held as compact text
	Date        Kind = "date"
	Time        Kind = "time"
	TimeTZ      Kind = "timetz" // held as text, 08:00:00+01:00
	Timestamp   Kind = "timestamp"
	TimestampTZ Kind = "timestamptz"
	Interval    Kind = "interval" // held as ISO 8601 text, P1M2DT3H
	Array       Kind = "array"
	Map         Kind = "map"
	Struct      Kind = "row"
)

// Type is a kind, with what an export needs to hold its values without loss.
type Type struct {
	Kind Kind `json:"kind"`
	// Bits is 32 for a single-precision Double and 128 for an Integer that may not fit int64; else 0.
	Bits int `json:"bits,omitempty"`
	// Scale is how many digits a Decimal shows after its point at the least.
	Scale int `json:"scale,omitempty"`
	// Whole is the most digits that a Decimal has before its point.
	Whole int `json:"whole,omitempty"`
	// Fraction is the most digits after the point, of a Decimal or of a time's seconds.
	Fraction int `json:"fraction,omitempty"`
	// Fields are a Struct's fields, an Array's one element, or a Map's key and value.
	Fields []Column `json:"fields,omitempty"`
}

// Column is a named type.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// DecimalOf is SQL's DECIMAL(precision, scale).
func DecimalOf(precision, scale int) Type {
	return Type{Kind: Decimal, Scale: scale, Whole: precision - scale, Fraction: scale}
}

// ArrayOf is an array of the element type.
func ArrayOf(element Type) Type {
	return Type{Kind: Array, Fields: []Column{{Type: element}}}
}

// MapOf is a map between the types.
func MapOf(key, value Type) Type {
	return Type{Kind: Map, Fields: []Column{{Type: key}, {Type: value}}}
}

// String names the family, with those of its parts: array(integer).
func (t Type) String() string {
	if len(t.Fields) == 0 {
		return string(t.Kind)
	}
	parts := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		parts[i] = strings.TrimSpace(f.Name + " " + f.Type.String())
	}
	return fmt.Sprintf("%s(%s)", t.Kind, strings.Join(parts, ", "))
}

// Equal reports whether the types are the same in every respect.
func (t Type) Equal(u Type) bool {
	return t.Kind == u.Kind && t.Bits == u.Bits && t.Scale == u.Scale && t.Whole == u.Whole &&
		t.Fraction == u.Fraction && SameColumns(t.Fields, u.Fields)
}

// Holds reports whether the type is, or has a part of, the kind.
func (t Type) Holds(kind Kind) bool {
	return t.Kind == kind || slices.ContainsFunc(t.Fields, func(f Column) bool { return f.Type.Holds(kind) })
}

// Widen returns a type that holds the values of both and is shown as t is. It
// reports false if they are of different families.
func (t Type) Widen(u Type) (Type, bool) {
	switch {
	case u.Kind == Unknown:
		return t, true
	case t.Kind == Unknown:
		return u, true
	case t.Kind != u.Kind || len(t.Fields) != len(u.Fields):
		return t, false
	}
	wide := t
	wide.Whole, wide.Fraction = max(t.Whole, u.Whole), max(t.Fraction, u.Fraction)
	wide.Bits = max(t.Bits, u.Bits)
	if t.Kind == Double {
		wide.Bits = min(t.Bits, u.Bits)
	}
	wide.Fields = slices.Clone(t.Fields)
	for i, f := range t.Fields {
		part, ok := f.Type.Widen(u.Fields[i].Type)
		if !ok || !strings.EqualFold(f.Name, u.Fields[i].Name) {
			return t, false
		}
		wide.Fields[i].Type = part
	}
	return wide, true
}

// SameColumns reports whether the lists are the same in every respect.
func SameColumns(a, b []Column) bool {
	return slices.EqualFunc(a, b, func(x, y Column) bool { return x.Name == y.Name && x.Type.Equal(y.Type) })
}

// Find returns the position of the column with that name in any letter case, or -1.
func Find(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Names lists the columns' names.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

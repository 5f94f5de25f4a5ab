package table

import "encoding/binary"

// Row is a sequence of values, each after its length plus one; 0 is NULL.
// Columns past its end are NULL, so adding a column rewrites nothing.
type Row []byte

// Append adds a value, or NULL for nil.
func (r Row) Append(v Value) Row {
	if v == nil {
		return append(r, 0)
	}
	return append(binary.AppendUvarint(r, uint64(len(v))+1), v...)
}

// Next splits off the first value. The value shares the row's memory.
func (r Row) Next() (Value, Row) {
	if len(r) == 0 {
		return nil, nil
	}
	size, width := uint64(r[0]), 1
	if size >= 0x80 {
		size, width = binary.Uvarint(r)
	}
	if width <= 0 || size > uint64(len(r)-width)+1 {
		return nil, nil
	}
	if size == 0 {
		return nil, r[width:]
	}
	end := width + int(size) - 1
	return Value(r[width:end:end]), r[end:]
}

// At returns the value of column i.
func (r Row) At(i int) Value {
	var v Value
	for range i + 1 {
		v, r = r.Next()
	}
	return v
}

// Split fills values with the row's first len(values) columns.
func (r Row) Split(values []Value) {
	for i := range values {
		values[i], r = r.Next()
	}
}

// RowOf builds a row.
func RowOf(values ...Value) Row {
	var r Row
	for _, v := range values {
		r = r.Append(v)
	}
	return r
}

package table

import "bytes"

// A key is a sequence of parts: a marker, then for a value its escaped bytes
// and a terminator. Keys sort as their values do, column by column, NULL last.
const (
	partValue  = 0x01
	partNull   = 0x02
	terminator = 0x00
	escape     = 0x01
)

// AppendKey adds one column's value to a key.
func AppendKey(key []byte, t Type, v Value) []byte {
	return AppendPart(key, canonical(t, v))
}

// AppendKeyDescending adds a part that sorts the other way, with NULL still last.
// NextPart cannot read it.
func AppendKeyDescending(key []byte, t Type, v Value) []byte {
	first := len(key) + 1
	key = AppendKey(key, t, v)
	invert(key[first:])
	return key
}

// AppendRowKey adds the values that the row has at the given positions.
func AppendRowKey(key []byte, columns []Column, positions []int, r Row) []byte {
	for _, i := range positions {
		key = AppendKey(key, columns[i].Type, r.At(i))
	}
	return key
}

// AppendPart adds an element to an array, a field to a struct, or a key or a
// value to a map. These are encoded as keys are, and so sort part by part.
func AppendPart(dst []byte, v Value) []byte {
	if v == nil {
		return append(dst, partNull)
	}
	return append(AppendKeyPrefix(dst, v), terminator)
}

// AppendKeyPrefix adds what the parts of all values that begin with prefix
// begin with. An empty prefix stands for every value but NULL.
func AppendKeyPrefix(key, prefix []byte) []byte {
	key = append(key, partValue)
	from := 0
	for i, b := range prefix {
		if b <= escape {
			key = append(append(key, prefix[from:i]...), escape, b+1)
			from = i + 1
		}
	}
	return append(key, prefix[from:]...)
}

// NextPart splits off the first part of a key or of a nested value.
func NextPart(parts []byte) (Value, []byte) {
	size := PartSize(parts)
	if size < 2 {
		return nil, parts[size:]
	}
	body := parts[1 : size-1 : size-1]
	if bytes.IndexByte(body, escape) < 0 {
		return body, parts[size:]
	}
	v := make(Value, 0, len(body))
	for i := 0; i < len(body); i++ {
		if body[i] == escape && i+1 < len(body) {
			i++
			v = append(v, body[i]-1)
		} else {
			v = append(v, body[i])
		}
	}
	return v, parts[size:]
}

// PartSize is the length of the first part.
func PartSize(parts []byte) int {
	if len(parts) == 0 || parts[0] == partNull {
		return min(1, len(parts))
	}
	if end := bytes.IndexByte(parts, terminator); end >= 0 {
		return end + 1
	}
	return len(parts)
}

// PrefixEnd is the least key after all that begin with prefix; nil if there is none.
func PrefixEnd(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}

func invert(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}

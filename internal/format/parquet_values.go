package format

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"tideline/internal/table"
)

// maxDecimalDigits is the most digits that common readers take for a decimal.
const maxDecimalDigits = 38

// A storage is one way to keep a type's values in Parquet.
type storage struct {
	logical  schema.LogicalType
	physical parquet.Type
	size     int // of a fixed-length value
	values   column
}

// A column gathers values in their stored form.
type column interface {
	fits(table.Value) bool
	add(table.Value) bool
	write(w file.ColumnChunkWriter, definition, repetition []int16) error
}

type gathered[T any] struct {
	convert func(table.Value) (T, bool)
	values  []T
}

func store[T any](logical schema.LogicalType, physical parquet.Type, convert func(table.Value) (T, bool)) storage {
	s := storage{logical: logical, physical: physical, size: -1, values: &gathered[T]{convert: convert}}
	if physical == parquet.Types.FixedLenByteArray {
		s.size = 16 // both a UUID and a wide decimal
	}
	return s
}

func (g *gathered[T]) fits(v table.Value) bool {
	_, ok := g.convert(v)
	return ok
}

func (g *gathered[T]) add(v table.Value) bool {
	stored, ok := g.convert(v)
	g.values = append(g.values, stored)
	return ok
}

func (g *gathered[T]) write(w file.ColumnChunkWriter, definition, repetition []int16) error {
	typed, ok := w.(interface {
		WriteBatch([]T, []int16, []int16) (int64, error)
	})
	if !ok {
		return fmt.Errorf("%T cannot write %T", w, g.values)
	}
	_, err := typed.WriteBatch(g.values, definition, repetition)
	clear(g.values)
	g.values = g.values[:0]
	return err
}

// storagesFor lists the ways to keep a type, best first. The last holds every value.
func storagesFor(t table.Type, style table.Style) []storage {
	types, plain := parquet.Types, schema.NoLogicalType{}
	text := store(schema.StringLogicalType{}, types.ByteArray, func(v table.Value) (parquet.ByteArray, bool) {
		return style.AppendText(nil, t, v), true
	})
	copied := func(v table.Value) (parquet.ByteArray, bool) { return bytes.Clone(v), true }
	switch t.Kind {
	case table.Boolean:
		return []storage{store(plain, types.Boolean, func(v table.Value) (bool, bool) { return v.Bool(), true })}
	case table.Integer:
		if t.Bits == 0 {
			return []storage{store(plain, types.Int64, table.Value.Int)}
		}
		return []storage{decimals(maxDecimalDigits, 0, func(v table.Value) (*big.Int, bool) { return v.BigInt(), true }), text}
	case table.Decimal:
		scale := min(max(t.Scale, t.Fraction), maxDecimalDigits)
		unscaled := func(v table.Value) (*big.Int, bool) { return v.Unscaled(scale) }
		if precision := t.Whole + scale; precision > 0 && precision <= maxDecimalDigits {
			return []storage{decimals(precision, scale, unscaled)}
		}
		return []storage{decimals(maxDecimalDigits, scale, unscaled), text}
	case table.Double:
		if t.Bits == 32 {
			return []storage{store(plain, types.Float, func(v table.Value) (float32, bool) { return float32(v.Float()), true })}
		}
		return []storage{store(plain, types.Double, func(v table.Value) (float64, bool) { return v.Float(), true })}
	case table.Binary:
		return []storage{store(plain, types.ByteArray, copied)}
	case table.JSON:
		return []storage{store(schema.JSONLogicalType{}, types.ByteArray, copied)}
	case table.UUID:
		return []storage{store(schema.UUIDLogicalType{}, types.FixedLenByteArray, uuidBytes)}
	case table.Date:
		return []storage{store(schema.DateLogicalType{}, types.Int32, days)}
	case table.Time, table.Timestamp, table.TimestampTZ:
		micros, nanos := times(t.Kind, schema.TimeUnitMicros, 1e6), times(t.Kind, schema.TimeUnitNanos, 1e9)
		if t.Fraction > 6 {
			return []storage{nanos, micros, text}
		}
		return []storage{micros, nanos, text}
	default:
		// Parquet's own interval has no sign and only milliseconds, and its time has no offset.
		return []storage{text}
	}
}

func decimals(precision, scale int, unscaled func(table.Value) (*big.Int, bool)) storage {
	const int64Digits = 18
	logical := schema.NewDecimalLogicalType(int32(precision), int32(scale))
	limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(precision)), nil)
	number := func(v table.Value) (decimal128.Num, bool) {
		n, ok := unscaled(v)
		if !ok || n.CmpAbs(limit) >= 0 {
			return decimal128.Num{}, false
		}
		return decimal128.FromBigInt(n), true
	}
	if precision <= int64Digits {
		return store(logical, parquet.Types.Int64, func(v table.Value) (int64, bool) {
			n, ok := number(v)
			return int64(n.LowBits()), ok
		})
	}
	return store(logical, parquet.Types.FixedLenByteArray, func(v table.Value) (parquet.FixedLenByteArray, bool) {
		n, ok := number(v)
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), uint64(n.HighBits())), n.LowBits()), ok
	})
}

func uuidBytes(v table.Value) (parquet.FixedLenByteArray, bool) {
	id, err := hex.AppendDecode(nil, bytes.ReplaceAll(v, []byte("-"), nil))
	return id, err == nil && len(id) == 16
}

// days and times write infinity as DuckDB does: the greatest number, and its negative.
func days(v table.Value) (int32, bool) {
	switch n, _ := v.Int(); n {
	case table.Forever:
		return math.MaxInt32, true
	case table.Never:
		return -math.MaxInt32, true
	default:
		return int32(n), n == int64(int32(n))
	}
}

func times(kind table.Kind, unit schema.TimeUnitType, perSecond int64) storage {
	tick := table.PicosPerSecond / perSecond
	if kind == table.Time {
		return store(schema.NewTimeLogicalType(false, unit), parquet.Types.Int64, func(v table.Value) (int64, bool) {
			picos, _ := v.Int()
			return picos / tick, picos%tick == 0
		})
	}
	return store(schema.NewTimestampLogicalType(kind == table.TimestampTZ, unit), parquet.Types.Int64, func(v table.Value) (int64, bool) {
		switch seconds, picos := v.Timestamp(); seconds {
		case table.Forever:
			return math.MaxInt64, true
		case table.Never:
			return -math.MaxInt64, true
		default:
			return seconds*perSecond + picos/tick, picos%tick == 0 && max(seconds, -seconds) < math.MaxInt64/perSecond
		}
	})
}

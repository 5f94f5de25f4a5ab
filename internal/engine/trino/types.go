package trino

import (
	"encoding/json"
	"fmt"
	"strings"

	"tideline/internal/table"
)

// column is a result column as Trino describes it.
type column struct {
	Name      string    `json:"name"`
	Type      string    `json:"type"`
	Signature signature `json:"typeSignature"`
}

// signature is one of Trino's types.
type signature struct {
	name    string
	numbers []int   // a length, a precision, a scale
	fields  []field // of an array, a map or a row
}

type field struct {
	name string
	signature
}

// UnmarshalJSON reads a type whose arguments are numbers, types or named types.
func (s *signature) UnmarshalJSON(text []byte) error {
	var wire struct {
		RawType   string
		Arguments []struct {
			Kind  string
			Value json.RawMessage
		}
	}
	err := json.Unmarshal(text, &wire)
	s.name = strings.ToLower(wire.RawType)
	for i := 0; i < len(wire.Arguments) && err == nil; i++ {
		var named struct {
			FieldName     struct{ Name string }
			TypeSignature signature
		}
		switch argument := wire.Arguments[i]; argument.Kind {
		case "LONG":
			s.numbers = append(s.numbers, 0)
			err = json.Unmarshal(argument.Value, &s.numbers[len(s.numbers)-1])
			continue
		case "TYPE":
			err = json.Unmarshal(argument.Value, &named.TypeSignature)
		default:
			err = json.Unmarshal(argument.Value, &named)
		}
		s.fields = append(s.fields, field{named.FieldName.Name, named.TypeSignature})
	}
	if want, fixed := map[string]int{"array": 1, "map": 2}[s.name]; fixed && len(s.fields) != want {
		return errProtocol
	}
	return err
}

func (s signature) number(i int) int {
	if i < len(s.numbers) {
		return s.numbers[i]
	}
	return 0
}

func (s signature) nested() bool { return s.name == "array" || s.name == "map" || s.name == "row" }

// codec is a type with the way to read its values.
type codec struct {
	table.Type
	parse parser  // of a scalar
	parts []codec // of a nested type
	// scratch holds a value while it is being built.
	scratch table.Value
}

func newCodec(s signature) codec {
	if !s.nested() {
		t, parse := scalarType(s)
		return codec{Type: t, parse: parse, scratch: table.Value{}}
	}
	kinds := map[string]table.Kind{"array": table.Array, "map": table.Map, "row": table.Struct}
	c := codec{Type: table.Type{Kind: kinds[s.name]}, scratch: table.Value{}}
	for _, f := range s.fields {
		part := newCodec(f.signature)
		c.parts, c.Fields = append(c.parts, part), append(c.Fields, table.Column{Name: f.name, Type: part.Type})
	}
	return c
}

func scalarType(s signature) (table.Type, parser) {
	switch s.name {
	case "unknown":
		return table.Type{Kind: table.Unknown}, parseText
	case "boolean":
		return table.Type{Kind: table.Boolean}, parseBoolean
	case "tinyint", "smallint", "integer", "bigint":
		return table.Type{Kind: table.Integer}, parseInteger
	case "real":
		return table.Type{Kind: table.Double, Bits: 32}, parseReal
	case "double":
		return table.Type{Kind: table.Double}, parseDouble
	case "decimal":
		return table.DecimalOf(s.number(0), s.number(1)), parseDecimal
	case "number":
		return numberType, parseDecimal
	case "varbinary", "hyperloglog", "p4hyperloglog", "qdigest", "tdigest", "setdigest":
		return table.Type{Kind: table.Binary}, parseBinary
	case "uuid":
		return table.Type{Kind: table.UUID}, parseText
	case "json":
		return table.Type{Kind: table.JSON}, parseJSON
	case "date":
		return table.Type{Kind: table.Date}, parseDate
	case "time":
		return table.Type{Kind: table.Time, Fraction: s.number(0)}, parseTime
	case "time with time zone":
		return table.Type{Kind: table.TimeTZ, Fraction: s.number(0)}, parseTimeTZ
	case "timestamp":
		return table.Type{Kind: table.Timestamp, Fraction: s.number(0)}, parseTimestamp
	case zonedTimestamp:
		return table.Type{Kind: table.TimestampTZ, Fraction: s.number(0)}, parseTimestamp
	case "interval year to month":
		return table.Type{Kind: table.Interval}, parseMonths
	case "interval day to second":
		return table.Type{Kind: table.Interval}, parseDays
	}
	return table.Type{Kind: table.Text}, parseText // char, varchar, ipaddress, geometry and any later type
}

// numberType is Trino's NUMBER, a decimal with no declared precision. The cache
// keeps every digit. Parquet and DuckDB need a fixed scale, and get 20 places,
// which is what PostgreSQL gives a quotient.
var numberType = table.Type{Kind: table.Decimal, Whole: 200, Fraction: 20}

const zonedTimestamp = "timestamp with time zone"

// lossy reports whether Trino's JSON for the type can stand for two values. A
// zoned timestamp comes as wall time and a zone's name, the same for both passes
// of a repeated hour; a map's nested key comes as unquoted text, [1, a, b].
func (s signature) lossy() bool {
	for _, f := range s.fields {
		if s.nested() && f.lossy() {
			return true
		}
	}
	return s.name == zonedTimestamp || s.name == "map" && s.fields[0].nested()
}

// exact rewrites an expression of the type into one whose JSON loses nothing:
// zoned timestamps move to UTC, and maps become arrays of pairs.
func (s signature) exact(expr string, depth int) string {
	if !s.lossy() {
		return expr
	}
	v := fmt.Sprintf("v%d", depth)
	switch s.name {
	case "array":
		return fmt.Sprintf("transform(%s, %s -> %s)", expr, v, s.fields[0].exact(v, depth+1))
	case "map":
		return fmt.Sprintf("transform(map_entries(%s), %s -> %s)", expr, v, s.exactFields(v, depth+1))
	case "row":
		return fmt.Sprintf("IF(%s IS NOT NULL, %s)", expr, s.exactFields(expr, depth))
	}
	return fmt.Sprintf("at_timezone(%s, 'UTC')", expr)
}

func (s signature) exactFields(row string, depth int) string {
	fields := make([]string, len(s.fields))
	for i, f := range s.fields {
		fields[i] = f.exact(fmt.Sprintf("%s[%d]", row, i+1), depth)
	}
	return "ROW(" + strings.Join(fields, ", ") + ")"
}

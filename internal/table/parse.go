package table

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// Parse reads what AppendText writes, and the usual other spellings of it. A
// timestamp with no offset is wall time in zone. The error says what was expected.
func (s Style) Parse(t Type, text string, zone *time.Location) (Value, error) {
	v, ok := s.parse(t, text, zone)
	if !ok {
		return nil, errors.New("expected " + s.example(t))
	}
	return v, nil
}

func (s Style) parse(t Type, text string, zone *time.Location) (Value, bool) {
	switch t.Kind {
	case Boolean:
		b, err := strconv.ParseBool(text)
		return AppendBool(nil, b), err == nil
	case Integer:
		return parseInteger(text)
	case Decimal:
		v, err := AppendDecimal(nil, text)
		return v, err == nil
	case Double:
		f, err := strconv.ParseFloat(text, 64)
		return AppendFloat(nil, f), err == nil
	case Binary:
		b, err := s.parseBinary(text)
		return AppendBytes(nil, b), err == nil
	case UUID:
		digits := strings.ToLower(strings.ReplaceAll(text, "-", ""))
		if b, err := hex.DecodeString(digits); err == nil && len(b) == 16 {
			return AppendUUID(nil, [16]byte(b)), true
		}
		return nil, false
	case JSON:
		return AppendJSONText(nil, []byte(text)), true
	case Time:
		seconds, picos, ok := parseClock(text)
		return AppendInt(nil, seconds*PicosPerSecond+picos), ok
	case Date, Timestamp, TimestampTZ:
		m, err := ParseMoment(text)
		if err != nil {
			return nil, false
		}
		return m.as(t.Kind, zone)
	case Array, Map, Struct:
		return s.parseNested(t, []byte(text), zone)
	default:
		return AppendString(nil, text), true
	}
}

// AppendUUID encodes a UUID.
func AppendUUID(dst Value, id [16]byte) Value {
	from := 0
	for _, to := range [...]int{4, 6, 8, 10} {
		dst, from = append(hex.AppendEncode(dst, id[from:to]), '-'), to
	}
	return hex.AppendEncode(dst, id[from:])
}

// AppendJSONText encodes a JSON value, less its spaces. Text that is not strict JSON is kept as it is.
func AppendJSONText(dst Value, text []byte) Value {
	compact := bytes.NewBuffer(dst)
	if json.Compact(compact, text) != nil {
		return AppendBytes(dst, text)
	}
	return compact.Bytes()
}

func parseInteger(text string) (Value, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return AppendInt(nil, n), true
	}
	if len(text) > 3*widestInt {
		return nil, false
	}
	n, ok := new(big.Int).SetString(text, 10)
	if !ok {
		return nil, false
	}
	v, err := AppendBigInt(nil, n)
	return v, err == nil
}

// base64Spellings maps the URL-safe alphabet, and the space that a query string makes of a plus.
var base64Spellings = strings.NewReplacer("-", "+", " ", "+", "_", "/", "=", "")

func (s Style) parseBinary(text string) ([]byte, error) {
	if s.Hex {
		return hex.DecodeString(strings.TrimPrefix(strings.ToLower(text), "0x"))
	}
	return base64.RawStdEncoding.DecodeString(base64Spellings.Replace(text))
}

func (m Moment) as(kind Kind, zone *time.Location) (Value, bool) {
	endless := m.Wall == Forever || m.Wall == Never
	switch {
	case kind == Date && endless:
		return AppendInt(nil, m.Wall), true
	case kind == Date:
		return AppendInt(nil, m.Wall/secondsPerDay), m.Wall%secondsPerDay == 0 && m.Picos == 0
	case endless || (kind == Timestamp && !m.Zoned):
		return AppendTimestamp(nil, m.Wall, m.Picos), true
	}
	t := m.In(zone)
	seconds := t.Unix()
	if _, offset := t.Zone(); kind == Timestamp {
		seconds += int64(offset)
	}
	return AppendTimestamp(nil, seconds, m.Picos), true
}

func (s Style) parseNested(t Type, text []byte, zone *time.Location) (Value, bool) {
	if t.Kind == Map {
		return s.parseMap(t, text, zone)
	}
	var parts []json.RawMessage
	if json.Unmarshal(text, &parts) != nil || parts == nil {
		var fields map[string]json.RawMessage
		if t.Kind != Struct || json.Unmarshal(text, &fields) != nil || len(fields) != len(t.Fields) {
			return nil, false
		}
		parts = make([]json.RawMessage, len(fields))
		for name, raw := range fields {
			if i := Find(t.Fields, name); i >= 0 {
				parts[i] = raw
			}
		}
	}
	v := Value{}
	for i, raw := range parts {
		part, ok := s.parseJSON(t.Part(i), raw, zone)
		if !ok {
			return nil, false
		}
		v = AppendPart(v, part)
	}
	return v, t.Kind == Array || len(parts) == len(t.Fields)
}

func (s Style) parseMap(t Type, text []byte, zone *time.Location) (Value, bool) {
	var object map[string]json.RawMessage
	if json.Unmarshal(text, &object) != nil || object == nil {
		return nil, false
	}
	entries := make([]MapEntry, 0, len(object))
	for name, raw := range object {
		key, okKey := s.parse(t.Part(0), name, zone)
		value, okValue := s.parseJSON(t.Part(1), raw, zone)
		if !okKey || !okValue {
			return nil, false
		}
		entries = append(entries, MapEntry{key, value})
	}
	return AppendMap(nil, entries), true
}

func (s Style) parseJSON(t Type, raw json.RawMessage, zone *time.Location) (Value, bool) {
	text := string(raw)
	switch {
	case text == "":
		return nil, false
	case text == "null":
		return nil, true
	case t.Kind != JSON && text[0] == '"' && json.Unmarshal(raw, &text) != nil:
		return nil, false
	}
	return s.parse(t, text, zone)
}

var examples = map[Kind]string{
	Boolean:     "true or false",
	Integer:     "a whole number, such as 42",
	Decimal:     "a number, such as 12.50",
	Double:      "a number, such as 12.5, or NaN or Infinity",
	UUID:        "a UUID, such as 123e4567-e89b-12d3-a456-426614174000",
	Date:        "a date, such as 2026-01-09",
	Time:        "a time, such as 08:00:00",
	Timestamp:   "a timestamp, such as 2026-01-09T08:00:00",
	TimestampTZ: "a timestamp, such as 2026-01-09T08:00:00Z",
	Binary:      "base64, such as HCf/",
}

func (s Style) example(t Type) string {
	if t.Kind == Binary && s.Hex {
		return "hexadecimal, such as 0x1c27ff"
	}
	if example, ok := examples[t.Kind]; ok {
		return example
	}
	return fmt.Sprintf("JSON for %s", t)
}

package trino

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"tideline/internal/fault"
	"tideline/internal/table"
)

// decoder turns the JSON rows of one result into table rows.
type decoder struct {
	columns []table.Column
	codecs  []codec
	row     table.Row
}

func newDecoder(columns []column) *decoder {
	d := &decoder{}
	for _, c := range columns {
		codec := newCodec(c.Signature)
		d.codecs, d.columns = append(d.codecs, codec), append(d.columns, table.Column{Name: c.Name, Type: codec.Type})
	}
	return d
}

// rows yields each row of a page's data.
func (d *decoder) rows(data []byte, yield func(table.Row) error) error {
	s := &scanner{text: data}
	for more := s.enter('[', ']'); more; more = s.more(']') {
		d.row = d.row[:0]
		s.expect('[')
		for i := range d.codecs {
			if i > 0 {
				s.expect(',')
			}
			d.row = d.row.Append(d.codecs[i].read(s))
			if s.broken {
				return fault.New(fault.SQLError, "Trino sent a value for %q that is no %s", d.columns[i].Name, d.columns[i].Type).
					WithHint("Cast the column to varchar, or to double if it is a NUMBER that holds NaN or Infinity.")
			}
		}
		if s.expect(']'); s.broken {
			break
		}
		if err := yield(d.row); err != nil {
			return err
		}
	}
	if s.broken {
		return fault.New(fault.SourceUnavailable, "Trino sent rows that do not match their columns").WithHint(checkAddress)
	}
	return nil
}

// read takes one value, which lasts until the next call.
func (c *codec) read(s *scanner) table.Value {
	if s.null() {
		return nil
	}
	v := c.scratch[:0]
	switch c.Kind {
	case table.Map:
		v = table.AppendMap(v, c.entries(s))
	case table.Array, table.Struct:
		count := 0
		for more := s.enter('[', ']'); more; more = s.more(']') {
			v = table.AppendPart(v, c.parts[count%len(c.parts)].read(s))
			count++
		}
		if c.Kind == table.Struct && count != len(c.parts) {
			s.fail()
		}
	default:
		var ok bool
		if v, ok = c.parse(v, s.scalar()); !ok {
			s.fail()
			return nil
		}
	}
	c.scratch = v
	return v
}

// entries reads a map from an object, or from the array of pairs that exact makes of it.
func (c *codec) entries(s *scanner) []table.MapEntry {
	pairs := s.peek() == '['
	opening, between, closing := byte('{'), byte(':'), byte('}')
	if pairs {
		opening, between, closing = '[', ',', ']'
	}
	var entries []table.MapEntry
	for more := s.enter(opening, closing); more; more = s.more(closing) {
		if pairs {
			s.expect('[')
		}
		key := bytes.Clone(c.parts[0].read(s))
		s.expect(between)
		entries = append(entries, table.MapEntry{Key: key, Value: bytes.Clone(c.parts[1].read(s))})
		if pairs {
			s.expect(']')
		}
	}
	return entries
}

// parser encodes a scalar from Trino's text for it, which is the same in quotes (as a map's key) and out.
type parser func(dst table.Value, text []byte) (table.Value, bool)

func parseText(dst table.Value, text []byte) (table.Value, bool) {
	return table.AppendBytes(dst, text), true
}

func parseJSON(dst table.Value, text []byte) (table.Value, bool) {
	return table.AppendJSONText(dst, text), true
}

func parseBoolean(dst table.Value, text []byte) (table.Value, bool) {
	b, err := strconv.ParseBool(string(text))
	return table.AppendBool(dst, b), err == nil
}

func parseInteger(dst table.Value, text []byte) (table.Value, bool) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	return table.AppendInt(dst, n), err == nil
}

func parseReal(dst table.Value, text []byte) (table.Value, bool) {
	f, err := strconv.ParseFloat(string(text), 32)
	return table.AppendFloat32(dst, float32(f)), err == nil
}

func parseDouble(dst table.Value, text []byte) (table.Value, bool) {
	f, err := strconv.ParseFloat(string(text), 64)
	return table.AppendFloat(dst, f), err == nil
}

func parseDecimal(dst table.Value, text []byte) (table.Value, bool) {
	v, err := table.AppendDecimal(dst, string(text))
	return v, err == nil
}

func parseBinary(dst table.Value, text []byte) (table.Value, bool) {
	v, err := base64.StdEncoding.AppendDecode(dst, text)
	return v, err == nil
}

func parseDate(dst table.Value, text []byte) (table.Value, bool) {
	m, err := table.ParseMoment(string(text))
	return table.AppendDate(dst, time.Unix(m.Wall, 0).UTC()), err == nil
}

// parseTimestamp reads the clock as it stands, so no zone's gap can move it. A zoned one comes in UTC.
func parseTimestamp(dst table.Value, text []byte) (table.Value, bool) {
	m, err := table.ParseMoment(string(text))
	return table.AppendTimestamp(dst, m.Wall-m.Offset, m.Picos), err == nil
}

func parseTime(dst table.Value, text []byte) (table.Value, bool) {
	v, err := table.Style{}.Parse(table.Type{Kind: table.Time}, string(text), time.UTC)
	return append(dst, v...), err == nil
}

// parseTimeTZ drops the zeros that end a fraction, so that precision does not change a value.
func parseTimeTZ(dst table.Value, text []byte) (table.Value, bool) {
	sign := bytes.LastIndexAny(text, "+-")
	if sign < 0 {
		return nil, false
	}
	return append(append(dst, trimFraction(string(text[:sign]))...), text[sign:]...), true
}

func trimFraction(number string) string {
	if !strings.Contains(number, ".") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}

// parseMonths reads years and months: -1-2.
func parseMonths(dst table.Value, text []byte) (table.Value, bool) {
	digits, negative := strings.CutPrefix(string(text), "-")
	years, months, ok := strings.Cut(digits, "-")
	return appendPeriod(dst, isoParts(negative, "YM", years, months), ""), ok
}

// parseDays reads days and a clock: -1 02:03:04.500.
func parseDays(dst table.Value, text []byte) (table.Value, bool) {
	digits, negative := strings.CutPrefix(string(text), "-")
	days, rest, _ := strings.Cut(digits, " ")
	clock := strings.Split(trimFraction(rest), ":")
	if len(clock) != 3 {
		return nil, false
	}
	return appendPeriod(dst, isoParts(negative, "D", days), isoParts(negative, "HMS", clock...)), true
}

// isoParts writes each number that is not zero with its sign and unit.
func isoParts(negative bool, units string, numbers ...string) string {
	var text []byte
	for i, n := range numbers {
		n = strings.TrimLeft(n, "0")
		if n == "" {
			continue
		}
		if negative {
			text = append(text, '-')
		}
		if n[0] == '.' {
			text = append(text, '0')
		}
		text = append(append(text, n...), units[i])
	}
	return string(text)
}

func appendPeriod(dst table.Value, date, clock string) table.Value {
	switch {
	case clock != "":
		return table.AppendString(dst, "P"+date+"T"+clock)
	case date != "":
		return table.AppendString(dst, "P"+date)
	}
	return table.AppendString(dst, "PT0S")
}

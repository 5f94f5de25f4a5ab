// Package format writes rows as JSON, CSV, NDJSON, Parquet and a Common Data
// Model folder, in bounded memory. It knows nothing of HTTP or of where the rows
// are kept.
package format

import (
	"io"

	"tideline/internal/table"
)

// Format is the name of a way to write rows.
type Format string

// The formats.
const (
	JSON    Format = "json" // one array of objects
	CSV     Format = "csv"
	NDJSON  Format = "ndjson"
	Parquet Format = "parquet"
)

// ContentType is the format's media type.
func (f Format) ContentType() string {
	switch f {
	case CSV:
		return "text/csv; charset=utf-8"
	case NDJSON:
		return "application/x-ndjson"
	case Parquet:
		return "application/vnd.apache.parquet"
	default:
		return "application/json; charset=utf-8"
	}
}

// Options say how values are written.
type Options struct {
	Style table.Style
	// Raw leaves CSV text as it is, even if a spreadsheet would run it as a formula.
	Raw bool
}

// Rows streams rows to yield, whose error stops it and is returned. A row's memory
// may be reused after the call.
type Rows func(yield func(table.Row) error) error

// flushAt is how much text Write gathers before it passes it on.
const flushAt = 64 << 10

// WriterMemory is about the most that Write holds in that format, apart from single large rows.
func WriterMemory(f Format) int {
	if f == Parquet {
		return 4 * rowGroupBytes // the values, the growth of their slices, and the encoded pages
	}
	return 2 * flushAt
}

// Write writes all the rows to w. For Parquet it may call rows twice, and they
// must be the same both times. After an error the output lacks its ending.
func Write(w io.Writer, f Format, columns []table.Column, opts Options, rows Rows) error {
	if f == Parquet {
		return WriteParquet(w, columns, opts.Style, rows, rows)
	}
	e := NewEncoder(f, columns, opts)
	buffer, first := e.AppendHeader(make([]byte, 0, flushAt+flushAt/4)), true
	if f == JSON {
		buffer = append(buffer, '[')
	}
	err := rows(func(r table.Row) error {
		if f == JSON && !first {
			buffer = append(buffer, ',')
		}
		buffer, first = e.AppendRow(buffer, r), false
		if len(buffer) < flushAt {
			return nil
		}
		_, err := w.Write(buffer)
		buffer = buffer[:0]
		return err
	})
	if err != nil {
		return err
	}
	if f == JSON {
		buffer = append(buffer, ']')
	}
	_, err = w.Write(buffer)
	return err
}

// Encoder writes single rows in one of the text formats. It is safe for concurrent use.
type Encoder struct {
	format  Format
	columns []table.Column
	opts    Options
	labels  [][]byte // what comes before each value of an object
}

// NewEncoder makes an Encoder for JSON, CSV or NDJSON.
func NewEncoder(f Format, columns []table.Column, opts Options) *Encoder {
	e := &Encoder{format: f, columns: columns, opts: opts}
	if f == CSV {
		return e
	}
	e.labels = make([][]byte, len(columns))
	var all []byte
	for i, c := range columns {
		from := len(all)
		if i > 0 {
			all = append(all, ',')
		}
		all = append(table.AppendJSONString(all, []byte(c.Name)), ':')
		e.labels[i] = all[from:]
	}
	return e
}

// AppendHeader adds the line of names that CSV begins with, and nothing in other formats.
func (e *Encoder) AppendHeader(dst []byte) []byte {
	if e.format != CSV {
		return dst
	}
	for i, c := range e.columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = finishCell(append(dst, c.Name...), len(dst), !e.opts.Raw)
	}
	return append(dst, '\n')
}

// AppendRow adds a row: an object for JSON, and else a whole line.
func (e *Encoder) AppendRow(dst []byte, r table.Row) []byte {
	if e.format == CSV {
		return e.appendRecord(dst, r)
	}
	dst = append(dst, '{')
	for i := range e.columns {
		var v table.Value
		v, r = r.Next()
		dst = e.opts.Style.AppendJSON(append(dst, e.labels[i]...), e.columns[i].Type, v)
	}
	dst = append(dst, '}')
	if e.format == NDJSON {
		dst = append(dst, '\n')
	}
	return dst
}

package format

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"tideline/internal/table"
)

// rowGroupBytes bounds the values that are held before they are written.
const rowGroupBytes = 5 << 20

// A field is a column, or a part of a nested one. Parquet stores only the leaves,
// with levels that say how much of the path is present and where a list repeats.
type field struct {
	name     string
	typ      table.Type
	required bool  // a map's key
	present  int16 // the definition level of a value that is not NULL
	repeats  int16 // the repetition level of a list's or map's later entries
	parts    []*field
	leaf     *leaf
}

// A leaf holds one stored column of the row group that is being gathered.
type leaf struct {
	choices    []storage // best first; the first is used
	definition []int16
	repetition []int16
	values     column
}

type parquetWriter struct {
	style  table.Style
	fields []*field
	leaves []*leaf
	held   int
}

// WriteParquet writes rows as a Parquet file. If a column's Parquet type depends on
// its values, it first reads unsorted, which gives the same rows in any order.
func WriteParquet(w io.Writer, columns []table.Column, style table.Style, unsorted, rows Rows) error {
	p := &parquetWriter{style: style}
	for _, c := range columns {
		p.fields = append(p.fields, p.newField(&field{name: c.Name, typ: c.Type, present: 1}))
	}
	if err := p.chooseStorages(unsorted); err != nil {
		return err
	}
	out, err := p.open(w)
	if err != nil {
		return err
	}
	err = rows(func(r table.Row) error {
		for _, f := range p.fields {
			var v table.Value
			v, r = r.Next()
			if !p.add(f, v, 0) {
				return fmt.Errorf("a value of %q does not fit its type, %s", f.name, f.typ)
			}
		}
		if p.held < rowGroupBytes {
			return nil
		}
		return p.flush(out)
	})
	if err == nil && p.held > 0 {
		err = p.flush(out)
	}
	if err != nil {
		return err // with no footer, nothing takes the output for a whole file
	}
	return out.Close()
}

func (p *parquetWriter) newField(f *field) *field {
	if len(f.typ.Fields) == 0 {
		f.leaf = &leaf{choices: storagesFor(f.typ, p.style)}
		p.leaves = append(p.leaves, f.leaf)
		return f
	}
	inner := f.present
	if f.typ.Kind != table.Struct {
		f.repeats++
		inner++
	}
	for i, c := range f.typ.Fields {
		part := &field{name: c.Name, typ: c.Type, present: inner + 1, repeats: f.repeats}
		switch {
		case f.typ.Kind == table.Array:
			part.name = "element"
		case f.typ.Kind == table.Map && i == 0:
			part.name, part.required, part.present = "key", true, inner
		case f.typ.Kind == table.Map:
			part.name = "value"
		case !f.typ.Keyed():
			part.name = "field" + strconv.Itoa(i)
		}
		f.parts = append(f.parts, p.newField(part))
	}
	return f
}

// chooseStorages reads the rows once to drop each storage that would lose part of a value.
func (p *parquetWriter) chooseStorages(rows Rows) error {
	if !slices.ContainsFunc(p.leaves, func(l *leaf) bool { return len(l.choices) > 1 }) {
		return nil
	}
	return rows(func(r table.Row) error {
		for _, f := range p.fields {
			var v table.Value
			v, r = r.Next()
			f.dropLossyStorages(v)
		}
		return nil
	})
}

func (f *field) dropLossyStorages(v table.Value) {
	if f.leaf == nil {
		for i := 0; len(v) > 0; i++ {
			var part table.Value
			part, v = table.NextPart(v)
			f.parts[i%len(f.parts)].dropLossyStorages(part)
		}
		return
	}
	for i := len(f.leaf.choices) - 2; i >= 0 && v != nil; i-- {
		if !f.leaf.choices[i].values.fits(v) {
			f.leaf.choices = slices.Delete(f.leaf.choices, i, i+1)
		}
	}
}

func (p *parquetWriter) open(w io.Writer) (*file.Writer, error) {
	nodes, err := nodesOf(p.fields)
	if err != nil {
		return nil, err
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return nil, err
	}
	props := []parquet.WriterProperty{parquet.WithCompression(compress.Codecs.Snappy)}
	layout := schema.NewSchema(root)
	for i, l := range p.leaves {
		l.values = l.choices[0].values
		// A minimum and maximum leave out NaN, so a reader that skips by them would miss it.
		if t := l.choices[0].physical; t == parquet.Types.Double || t == parquet.Types.Float {
			path := layout.Column(i).Path()
			props = append(props, parquet.WithStatsFor(path, false), parquet.WithDictionaryFor(path, false))
		}
	}
	// The library closes a writer that can be closed, and w is the caller's.
	return file.NewParquetWriterWithError(struct{ io.Writer }{w}, root, file.WithWriterProps(parquet.NewWriterProperties(props...)))
}

func nodesOf(fields []*field) (schema.FieldList, error) {
	nodes := make(schema.FieldList, len(fields))
	for i, f := range fields {
		var err error
		if nodes[i], err = f.node(); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func (f *field) node() (schema.Node, error) {
	repetition := parquet.Repetitions.Optional
	if f.required {
		repetition = parquet.Repetitions.Required
	}
	if f.leaf != nil {
		s := f.leaf.choices[0]
		return schema.NewPrimitiveNodeLogical(f.name, repetition, s.logical, s.physical, s.size, -1)
	}
	parts, err := nodesOf(f.parts)
	if err != nil {
		return nil, err
	}
	if f.typ.Kind == table.Struct {
		return schema.NewGroupNode(f.name, repetition, parts, -1)
	}
	name, logical := "list", schema.NewListLogicalType()
	if f.typ.Kind == table.Map {
		name, logical = "key_value", schema.MapLogicalType{}
	}
	entries, err := schema.NewGroupNode(name, parquet.Repetitions.Repeated, parts, -1)
	if err != nil {
		return nil, err
	}
	return schema.NewGroupNodeLogical(f.name, repetition, schema.FieldList{entries}, logical, -1)
}

// add spreads a value over the field's leaves. It reports false for one that cannot be stored.
func (p *parquetWriter) add(f *field, v table.Value, repetition int16) bool {
	switch {
	case v == nil:
		p.mark(f, f.present-1, repetition)
		return !f.required
	case f.leaf != nil:
		const overhead = 24 // a slice header, the largest form that a value is held in
		p.held += len(v) + overhead
		p.mark(f, f.present, repetition)
		return f.leaf.values.add(v)
	case len(v) == 0 && f.typ.Kind != table.Struct:
		p.mark(f, f.present, repetition)
		return true
	}
	for {
		for _, part := range f.parts {
			var value table.Value
			value, v = table.NextPart(v)
			if !p.add(part, value, repetition) {
				return false
			}
		}
		repetition = f.repeats
		if len(v) == 0 || f.typ.Kind == table.Struct {
			return true
		}
	}
}

// mark notes the levels in each leaf under f.
func (p *parquetWriter) mark(f *field, definition, repetition int16) {
	if l := f.leaf; l != nil {
		l.definition, l.repetition = append(l.definition, definition), append(l.repetition, repetition)
		p.held += 4
	}
	for _, part := range f.parts {
		p.mark(part, definition, repetition)
	}
}

func (p *parquetWriter) flush(out *file.Writer) error {
	group, err := out.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for _, l := range p.leaves {
		chunk, err := group.NextColumn()
		if err != nil {
			return err
		}
		if err := l.values.write(chunk, l.definition, l.repetition); err != nil {
			return err
		}
		l.definition, l.repetition = l.definition[:0], l.repetition[:0]
	}
	p.held = 0
	return group.Close()
}

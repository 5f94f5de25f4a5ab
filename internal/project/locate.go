package project

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/queries"
)

// origin is where some consecutive lines of an SQL field were written.
type origin struct {
	path    string
	line    int // of the first of them, in the file
	lines   int
	oneLine bool // the file's lines are not the SQL's, as in a quoted YAML value
}

// fileLine gives the file's line for one of the origin's, counted from 1.
func (o origin) fileLine(line int) int {
	if o.oneLine {
		return o.line
	}
	return o.line + min(line, o.lines) - 1
}

// Locate begins an error's message with the file and line that it is about: the
// definition's field, or the very line of its SQL, which may be in an SQL file
// or a macro.
func (f *File) Locate(err error) *fault.Error {
	e := fault.From(err)
	field, _, _ := strings.Cut(e.Details.Field, ".")
	if len(e.Details.Fields) > 0 {
		field = cmp.Or(field, e.Details.Fields[0])
	}
	origins, line := f.origins[field], f.templateLine(e)
	if line == 0 || len(origins) == 0 {
		return at(e, f.Path, f.doc.Field(field).Line)
	}
	i := 0
	for ; i < len(origins)-1 && line > origins[i].lines; i++ {
		line -= origins[i].lines
	}
	if i > 0 {
		e = withoutFieldLine(e).Within("in " + field + " of " + f.Name)
	}
	return at(e, origins[i].path, origins[i].fileLine(line))
}

// templateLine gives the error's line in its field's text, or 0 if it has none.
func (f *File) templateLine(e *fault.Error) int {
	d := e.Details
	switch {
	case d.TemplateLine > 0:
		return d.TemplateLine
	case d.Line == 0 || e.Code == fault.TemplateError || e.Code == fault.TooLarge:
		return d.Line
	case f.endpoint != nil:
		return f.endpoint.SourceLine(time.Now(), d.Line, d.Column)
	}
	// A run reports the line in the rendered SQL.
	now := time.Now()
	for _, sql := range []*queries.SQL{f.Spec.Backfill, f.Spec.Incremental, f.Spec.Probe} {
		if sql != nil && sql.Field == d.Field {
			return sql.SourceLine(period.Range{Start: f.Spec.StartAt(now), End: f.Spec.Grain.Next(now)}, now, d.Line, d.Column)
		}
	}
	return 0
}

// locateInFile is Locate for an error from decoding, whose line is already the file's.
func (f *File) locateInFile(err error) *fault.Error {
	e := *fault.From(err)
	e.Message = strings.TrimPrefix(e.Message, fmt.Sprintf("line %d: ", e.Details.Line))
	return at(&e, f.Path, e.Details.Line)
}

// withoutFieldLine drops a template error's "backfill_sql, line 12: ", which counts lines that the user never saw together.
func withoutFieldLine(e *fault.Error) *fault.Error {
	c := *e
	c.Message = strings.TrimPrefix(c.Message, fmt.Sprintf("%s, line %d: ", c.Details.Field, c.Details.Line))
	return &c
}

// at puts a file and line before the message, and in the details. Line 0 is the whole file.
func at(e *fault.Error, path string, line int) *fault.Error {
	place := path
	if line > 0 {
		place = fmt.Sprintf("%s:%d", path, line)
	}
	e = e.Within(place)
	e.Details.File, e.Details.FileLine = path, line
	return e
}

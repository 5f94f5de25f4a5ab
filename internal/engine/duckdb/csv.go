//go:build cgo

package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tideline/internal/engine/duckdb/csvfile"
	"tideline/internal/fault"
)

// csvView leaves DuckDB nothing to guess: its sniffer reads a sample, and picks
// one meaning for what has two.
func (f *folder) csvView(ctx context.Context, q *query, e entry) (*view, error) {
	info, err := os.Stat(e.path)
	if err != nil {
		return nil, unreachable(e.path, err)
	}
	file, base := csvfile.File{Path: e.path, Gzipped: e.gzipped}, filepath.Base(e.path)
	layout, err := f.layouts.get(e.path, info, func() (*csvfile.Layout, error) { return csvfile.Survey(ctx, file) })
	if err != nil {
		return nil, fileFault(e.path, err)
	}
	v := &view{reader: readCSV, rowless: layout.Rows == 0, rows: layout.Rows, bytes: info.Size()}
	var columns []string
	for _, c := range layout.Columns {
		switch {
		case c.Doubt != nil && q.outline.mayUse(c.Name):
			return nil, c.Doubt.Within(base).WithHint("%s Or convert the text yourself, from read_csv(%s, all_varchar = true).",
				c.Doubt.Hint, literal(unglob(e.path)))
		case c.Blank && q.outline.mayUse(c.Name):
			v.blanks = append(v.blanks, c.Name)
		case c.Note != "" && q.outline.mayUse(c.Name):
			q.notes = append(q.notes, base+": "+c.Note)
		}
		columns = append(columns, literal(c.Name)+": "+literal(c.Type))
	}
	source, delimiter := fileArguments(e.path, e.gzipped), string(layout.Delimiter)
	if !layout.Clean {
		path, err := q.scratchFile(func(to *os.File) error {
			if !q.withRows {
				_, err := to.WriteString(strings.Repeat(",", len(columns)-1) + "\n")
				return err
			}
			return layout.Rewrite(ctx, file, to)
		})
		if err != nil {
			return nil, q.copyFault(e.path, err)
		}
		source, delimiter = fileArguments(path, false), ","
	}
	longest := max(2*layout.Longest+len(columns)*64, 1<<20)
	v.arguments = fmt.Sprintf(`%s, auto_detect = false, header = true, delim = %s, quote = '"', escape = '"',
		max_line_size = %d, buffer_size = %d, columns = {%s}`,
		source, literal(delimiter), longest, max(2*longest, 4<<20), strings.Join(columns, ", "))
	return v, nil
}

// scratchFile writes a file that lasts as long as the session.
func (s *session) scratchFile(write func(*os.File) error) (string, error) {
	if err := os.MkdirAll(s.Scratch, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(s.Scratch, "table-")
	if err != nil {
		return "", err
	}
	if err := write(file); err != nil {
		_ = file.Close()
		return "", err
	}
	return file.Name(), file.Close()
}

// copyFault tells a failure to write a copy from one to read the file at path.
func (s *session) copyFault(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(cause.Path, s.Scratch) {
		return scratchFault(cause.Err)
	}
	return fileFault(path, err)
}

func fileFault(path string, err error) error {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return e.Within(filepath.Base(path))
	}
	return unreachable(path, err)
}

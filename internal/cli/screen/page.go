package screen

import (
	"fmt"
	"io"
	"strings"

	"github.com/jedib0t/go-pretty/v6/text"
)

// maxCellWidth is the most that a column is padded to, and on a terminal what a cell is cut to.
const maxCellWidth = 64

// Page is one output stream. It keeps its first error, so that callers need not check each line.
type Page struct {
	out   io.Writer
	width int
	used  bool
	err   error
}

// New makes a page that writes to w.
func New(w io.Writer) *Page { return &Page{out: w, width: Width(w)} }

// Write sends p as it is.
func (p *Page) Write(data []byte) (int, error) {
	if p.err == nil {
		_, p.err = p.out.Write(data)
		p.used = true
	}
	return len(data), p.err
}

// Err is the first error in writing.
func (p *Page) Err() error { return p.err }

// Used reports whether anything has been written.
func (p *Page) Used() bool { return p.used }

// Width is the terminal's, or 0 if the page goes to a file or a pipe.
func (p *Page) Width() int { return p.width }

// Data is where to write what a program may read: exact, unless it goes to a terminal.
func (p *Page) Data() io.Writer {
	if p.width > 0 {
		return Guard(p)
	}
	return p
}

// Printf writes a line, or several.
func (p *Page) Printf(format string, args ...any) {
	fmt.Fprintln(p, strings.TrimRight(Text(fmt.Sprintf(format, args...)), " "))
}

// Block writes lines of text, indented.
func (p *Page) Block(lines string) {
	for line := range strings.Lines(lines) {
		p.Printf("    %s", strings.TrimRight(line, "\r\n"))
	}
}

// Fields starts a table of labels and values, with no headings.
func (p *Page) Fields() *Table { return &Table{page: p} }

// Field adds a value beside its label, unless it is empty.
func (t *Table) Field(label, value string) *Table {
	if value != "" {
		t.Row(label, value)
	}
	return t
}

// Table is columns of text. It may be flushed in parts; columns then only grow.
type Table struct {
	page   *Page
	right  map[int]bool
	widths []int
	rows   [][]string
	cut    bool
}

// Table starts a table with these headings.
func (p *Page) Table(headings ...string) *Table {
	t := &Table{page: p, right: map[int]bool{}}
	t.Row(headings...)
	return t
}

// Right aligns columns of numbers, counted from 0.
func (t *Table) Right(columns ...int) *Table {
	for _, i := range columns {
		t.right[i] = true
	}
	return t
}

// Row adds a row. On a terminal a long cell is cut, unless it is the last.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Line(cell)
		if t.page.width > 0 && i < len(cells)-1 && cellWidth(row[i]) > maxCellWidth {
			row[i], t.cut = Cut(row[i], maxCellWidth), true
		}
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], min(cellWidth(row[i]), maxCellWidth))
	}
	t.rows = append(t.rows, row)
}

// Shortened reports whether a cell was cut.
func (t *Table) Shortened() bool { return t.cut }

// Flush writes the rows that were added since the last time.
func (t *Table) Flush() {
	var out strings.Builder
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", max(0, t.widths[i]-cellWidth(cell)))
			if t.right[i] {
				line.WriteString(padding + cell + "  ")
			} else {
				line.WriteString(cell + padding + "  ")
			}
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	t.rows = nil
	fmt.Fprint(t.page, out.String())
}

func cellWidth(s string) int { return text.StringWidth(s) }

// Cut shortens s to fit in width columns.
func Cut(s string, width int) string {
	if cellWidth(s) <= width {
		return s
	}
	used := 1 // the ellipsis
	for i, r := range s {
		used += text.RuneWidth(r)
		if used > width {
			return s[:i] + "…"
		}
	}
	return s
}

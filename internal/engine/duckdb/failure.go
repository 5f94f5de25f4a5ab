//go:build cgo

package duckdb

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tideline/internal/fault"
	"tideline/internal/sqltext"
)

// A failure is an error as DuckDB gives it.
type failure struct {
	Type     string `json:"exception_type"`
	Message  string `json:"exception_message"`
	Location string `json:"location"` // [offset,length], in bytes
	Errno    string `json:"errno"`
}

func (f *failure) Error() string { return f.Message }

func parseFailure(text string) *failure {
	var f failure
	if at := strings.Index(text, `{"`); at >= 0 && json.Unmarshal([]byte(text[at:]), &f) == nil && f.Message != "" {
		return &f
	}
	if kind, message, ok := strings.Cut(text, " Error: "); ok {
		return &failure{Type: kind, Message: message}
	}
	return &failure{Message: text}
}

func asFailure(err error) (*failure, bool) { return errors.AsType[*failure](err) }

func (f *failure) place(sql string) (from, to int, ok bool) {
	var length int
	read, _ := fmt.Sscanf(f.Location, "[%d,%d]", &from, &length)
	return from, min(len(sql), from+max(length, 0)), read == 2 && from >= 0 && from <= len(sql)
}

// span is the part of sql that failed, if that is known.
func (f *failure) span(sql string) string {
	if from, to, ok := f.place(sql); ok {
		return sql[from:to]
	}
	return ""
}

// passing tells an IO failure of the system, or of a file that is being replaced,
// from one about a file's content, which DuckDB also calls IO.
func (f *failure) passing() bool {
	return f.Errno != "" || strings.HasPrefix(f.Message, "Cannot open file") || strings.HasPrefix(f.Message, "Could not ")
}

// misses reports whether the failure is that there is no such table.
func (f *failure) misses(name tableName) bool {
	message := strings.ToLower(strings.ReplaceAll(f.Message, `"`, ""))
	for _, spelling := range []string{name.String(), name.name} {
		spelling = strings.ToLower(strings.ReplaceAll(spelling, `"`, ""))
		// DuckDB takes a name such as orders.csv that it lacks for the path of a file.
		if strings.HasPrefix(message, "table with name "+spelling+" does not exist") ||
			strings.HasPrefix(message, "cannot access file "+spelling+" ") {
			return true
		}
	}
	return false
}

// explain turns DuckDB's failure into the error that a user sees, and keeps any other.
func (q *query) explain(err error) error {
	f, ok := asFailure(err)
	if !ok {
		return err
	}
	message, advice, _ := strings.Cut(strings.TrimSpace(f.Message), "\n")
	e := &fault.Error{Code: fault.SQLError, Message: message, Hint: strings.TrimSpace(advice)}
	if i := slices.IndexFunc(q.absent, func(a absence) bool { return f.misses(a.name) }); i >= 0 {
		why := *fault.From(q.absent[i].why)
		e = &why
		if e.Code != fault.SQLError {
			return e
		}
		return located(e, f, q.sql)
	}
	switch {
	case strings.Contains(message, "bad_alloc"), f.Type == "Out of Memory" && !strings.Contains(f.Message, "max_temp_directory_size"):
		return memoryFault(q.memory)
	case f.Type == "Out of Memory":
		return spillFault()
	case strings.Contains(f.Message, "No space left on device"):
		return scratchFault(errors.New(message))
	case strings.Contains(message, "in read-only mode"):
		return notReadOnly("the SQL would change the database")
	case strings.Contains(message, "max_expression_depth"):
		return tooDeep()
	case !q.metered && (f.Type == "IO" || f.Type == "Serialization" || f.Type == "FATAL"):
		return errBadCopy
	case f.Type == "IO" && q.session != nil && q.root != "" && !f.passing() && !strings.Contains(message, "No files found"):
		var names []string
		for _, v := range q.views {
			names = append(names, v.name.String())
		}
		e.Hint = fmt.Sprintf("DuckDB cannot read a file of %s as it is written. Write it again with other column types or another tool, or read it through Trino.",
			cmp.Or(strings.Join(names, " or "), "this query"))
	case f.Type == "IO" && !strings.Contains(message, "No files found"):
		e.Code, e.Transient = fault.SourceUnavailable, true
		return e.WithHint("The file may have been changing. Write files under a name that begins with a dot, then rename them.")
	case f.Type == "Permission" && q.session != nil && q.root != "":
		e.Hint = fmt.Sprintf("This source reads only what lies in %s. Name a file there as a table, or by its full path.", q.root)
	case f.Type == "Permission":
		e.Hint = "This query can read its tables, and no files."
	case strings.Contains(f.Message, "INSTALL "):
		e.Hint = "Tideline loads no DuckDB extension; ICU, JSON and Parquet are built in."
	case f.Type == "Binder" || f.Type == "Conversion":
		if strings.Contains(f.Message, "VARCHAR") || f.Type == "Conversion" {
			e.Hint = strings.TrimSpace(strings.Join(append(slices.Clone(q.notes), e.Hint), "\n"))
		}
	}
	if hint := dialectHint(f, q.sql); hint != "" {
		e.Hint = strings.TrimSpace(hint + "\n" + e.Hint)
	}
	e.Hint = firstLines(e.Hint)
	if e.Hint == "" {
		e.Hint = "Check the SQL and the data that it reads. This query runs on DuckDB, in its dialect."
	}
	return located(e, f, q.sql)
}

func located(e *fault.Error, f *failure, sql string) *fault.Error {
	from, _, ok := f.place(sql)
	if !ok {
		return e
	}
	e.Details.Line, e.Details.Column = sqltext.Position(sql, from)
	return e.Within(fmt.Sprintf("line %d:%d", e.Details.Line, e.Details.Column))
}

// firstLines cuts DuckDB's lists of every overload of a function.
func firstLines(text string) string {
	const maxLines = 8
	if lines := strings.Split(text, "\n"); len(lines) > maxLines {
		return strings.Join(lines[:maxLines], "\n") + "\n…"
	}
	return text
}

func memoryFault(limit int64) error {
	return fault.New(fault.TooLarge, "the query needs more than the %d MiB of memory that DuckDB may use", limit>>20).
		WithHint("Read fewer rows or columns at once (set batch), avoid list and string_agg over large groups, or raise the memory limit.")
}

// errBadCopy is a failure to read a file in a query whose only files are copies and spills.
var errBadCopy = &fault.Error{Code: fault.StorageError, Transient: true, Message: "DuckDB could not read its temporary copy of the rows",
	Hint: "Try again: the copy will be rebuilt. If this goes on, check the data folder's disk."}

func scratchFault(err error) error {
	return fault.New(fault.StorageError, "DuckDB's temporary files could not be written: %v", err).
		WithHint("Make room on the disk of the data folder, and check that Tideline may write there.")
}

// fromTrino is what to write for the Trino functions that DuckDB lacks or spells otherwise.
var fromTrino = map[string]string{
	"approx_distinct":        "approx_count_distinct(x)",
	"approx_percentile":      "approx_quantile(x, 0.5)",
	"array_join":             "array_to_string(list, ',')",
	"at_timezone":            "x AT TIME ZONE 'Europe/Paris'",
	"cardinality":            "len(list)",
	"date_add":               "day + INTERVAL (n) DAY",
	"date_format":            "strftime(x, '%Y-%m-%d')",
	"date_parse":             "strptime(text, '%Y-%m-%d')",
	"day_of_week":            "isodow(day)",
	"element_at":             "list[i]",
	"format_datetime":        "strftime(x, '%Y-%m-%d')",
	"from_iso8601_date":      "CAST(text AS DATE)",
	"from_iso8601_timestamp": "CAST(text AS TIMESTAMPTZ)",
	"from_unixtime":          "to_timestamp(seconds)",
	"json_extract_scalar":    "json_extract_string(x, '$.path')",
	"json_parse":             "CAST(text AS JSON)",
	"regexp_like":            "regexp_matches(text, pattern)",
	"sequence":               "generate_series(first, last)",
	"to_unixtime":            "epoch(x)",
}

var leadingCall = regexp.MustCompile(`^(\w+)\s*\(`)

func dialectHint(f *failure, sql string) string {
	call := leadingCall.FindStringSubmatch(strings.ToLower(f.span(sql)))
	if call == nil || fromTrino[call[1]] == "" {
		return ""
	}
	return fmt.Sprintf("This query runs on DuckDB. For Trino's %s, write %s.", call[1], fromTrino[call[1]])
}

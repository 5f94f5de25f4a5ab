//go:build cgo

package duckdb

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// A view is a table of a folder, as one query sees it.
type view struct {
	name      tableName
	reader    reader
	arguments string
	hidden    []string // columns that the reader adds and the table lacks
	blanks    []string // columns with no values, which read as a bare NULL
	timed     []string // those of them that the SQL needs to be timestamps
	rowless   bool

	files       []string // of Parquet
	rows, bytes int64    // of a text file
}

// A reader is one of DuckDB's table functions.
type reader string

const (
	readCSV     reader = "read_csv"
	readJSON    reader = "read_json"
	readParquet reader = "read_parquet"
)

// synonyms are other names for the same functions.
var synonyms = map[reader]reader{readCSV: "read_csv_auto", readJSON: "read_json_auto", readParquet: "parquet_scan"}

func (q *query) define(v *view, through reader) error {
	var hidden, blanks []string
	for _, name := range v.hidden {
		hidden = append(hidden, identifier(name))
	}
	for _, name := range v.blanks {
		null := "NULL"
		if slices.Contains(v.timed, name) {
			null = "NULL::TIMESTAMP"
		}
		blanks = append(blanks, null+" AS "+identifier(name))
	}
	columns := "*"
	if len(hidden) > 0 {
		columns += " EXCLUDE (" + strings.Join(hidden, ", ") + ")"
	}
	if len(blanks) > 0 {
		columns += " REPLACE (" + strings.Join(blanks, ", ") + ")"
	}
	if v.name.schema != "" {
		if err := q.exec("CREATE SCHEMA IF NOT EXISTS " + identifier(v.name.schema)); err != nil {
			return err
		}
	}
	return q.exec(fmt.Sprintf("CREATE OR REPLACE VIEW %s AS SELECT %s FROM %s(%s)", v.name.quoted(), columns, through, v.arguments))
}

// unglob keeps DuckDB from taking a file's name for a pattern.
var unglob = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace

// fileArguments begins the arguments of a reader of one text file.
func fileArguments(path string, gzipped bool) string {
	compression := "uncompressed"
	if gzipped {
		compression = "gzip"
	}
	return fmt.Sprintf("%s, compression = '%s', hive_partitioning = false", literal(unglob(path)), compression)
}

// A memo keeps what was learnt by reading a large file through, while the file is unchanged.
type memo[T any] struct {
	mu    sync.Mutex
	files map[string]remembered[T]
}

type remembered[T any] struct {
	of    os.FileInfo
	value T
}

const (
	minRememberedBytes = 1 << 20
	maxRemembered      = 1000
)

// settled reports whether another write would be sure to give the file another time of change.
func settled(info os.FileInfo) bool { return time.Since(info.ModTime()) > clockTick(info.ModTime()) }

// coarseTick is the step of the clock on a disk that keeps whole seconds.
const coarseTick = 2 * time.Second

// clockTick is the longest step of the clock that gave a file this time.
func clockTick(stamp time.Time) time.Duration {
	if stamp.Nanosecond() == 0 {
		return coarseTick
	}
	return 50 * time.Millisecond
}

func (m *memo[T]) get(path string, info os.FileInfo, learn func() (T, error)) (T, error) {
	m.mu.Lock()
	old, ok := m.files[path]
	m.mu.Unlock()
	if ok && os.SameFile(old.of, info) && old.of.Size() == info.Size() && old.of.ModTime().Equal(info.ModTime()) {
		return old.value, nil
	}
	keep := settled(info) && info.Size() >= minRememberedBytes
	value, err := learn()
	if err == nil && keep {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.files == nil || len(m.files) >= maxRemembered {
			m.files = map[string]remembered[T]{}
		}
		m.files[path] = remembered[T]{info, value}
	}
	return value, err
}

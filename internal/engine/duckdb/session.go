//go:build cgo

package duckdb

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	capi "github.com/duckdb/duckdb-go-bindings"

	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/table"
)

const (
	// memoryPerThread is about what a thread needs to sort or aggregate and still be able to spill.
	memoryPerThread = 96 << 20
	interruptEvery  = 10 * time.Millisecond
)

// A session is one database with one connection, for one goroutine.
type session struct {
	db      capi.Database
	conn    capi.Connection
	root    string // the folder that it may read, if any
	scratch string // its own folder, for spills and rewritten files
	memory  int64
	undo    []func()
}

// openSession opens a database in memory. Whatever runs on it is interrupted when ctx ends.
func openSession(ctx context.Context, c Config) (*session, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	scratch, err := makeScratch(c.TempDir)
	if err != nil {
		return nil, scratchFault(err)
	}
	s := &session{scratch: scratch, memory: cmp.Or(c.MemoryLimit, DefaultMemoryLimit)}
	s.onClose(func() { _ = os.RemoveAll(scratch) })
	threads := cmp.Or(c.Threads, max(1, min(runtime.GOMAXPROCS(0), int(s.memory/memoryPerThread))))
	settings := map[string]string{
		"memory_limit":                 fmt.Sprintf("%dB", s.memory),
		"threads":                      strconv.Itoa(threads),
		"temp_directory":               scratch,
		"autoload_known_extensions":    "false",
		"autoinstall_known_extensions": "false",
		"allow_persistent_secrets":     "false",
		// With the cache, the bytes read would depend on what was evicted when.
		"enable_external_file_cache": "false",
		// This optimizer has the CSV reader parse a cell as the type that it is cast to, not as its own.
		"disabled_optimizers": "type_pushdown",
	}
	if err := s.connect(settings); err != nil {
		s.close()
		return nil, err
	}
	s.interruptOn(ctx)
	return s, nil
}

func makeScratch(parent string) (string, error) {
	if parent != "" {
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(parent, "duckdb-")
}

func (s *session) connect(settings map[string]string) error {
	var config capi.Config
	defer capi.DestroyConfig(&config)
	if capi.CreateConfig(&config) == capi.StateError {
		return fault.New(fault.Internal, "DuckDB could not be configured")
	}
	for name, value := range settings {
		if capi.SetConfig(config, name, value) == capi.StateError {
			return fault.New(fault.Internal, "DuckDB refused %s = %q", name, value)
		}
	}
	var message string
	s.onClose(func() { capi.Close(&s.db) })
	if capi.OpenExt("", &s.db, config, &message) == capi.StateError {
		return parseFailure(message)
	}
	s.onClose(func() { capi.Disconnect(&s.conn) })
	if capi.Connect(s.db, &s.conn) == capi.StateError {
		return fault.New(fault.Internal, "DuckDB refused a connection")
	}
	return nil
}

// interruptOn keeps interrupting once ctx has ended, since each new statement clears the flag.
func (s *session) interruptOn(ctx context.Context) {
	closing, stopped := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(stopped)
		for {
			capi.Interrupt(s.conn)
			select {
			case <-closing:
				return
			case <-time.After(interruptEvery):
			}
		}
	})
	s.onClose(func() {
		if close(closing); !stop() {
			<-stopped
		}
	})
}

func (s *session) onClose(f func()) { s.undo = append(s.undo, f) }

func (s *session) close() {
	for i := len(s.undo) - 1; i >= 0; i-- {
		s.undo[i]()
	}
	s.undo = nil
}

// confine leaves the session no network, and no files but those of its root and scratch folders.
func (s *session) confine() error {
	// DuckDB checks both a pattern and the files that it matches.
	allowed := []string{s.scratch, unglob(s.scratch)}
	if s.root != "" {
		allowed = append(allowed, s.root, unglob(s.root))
	}
	return s.exec("SET errors_as_json = true", "SET allowed_directories = "+list(allowed),
		"SET http_proxy = ''", // else a query could read the environment's, password and all
		"SET enable_external_access = false")
}

// exec runs Tideline's own statements.
func (s *session) exec(statements ...string) error {
	for _, sql := range statements {
		var result capi.Result
		capi.Query(s.conn, sql, &result)
		err := resultFailure(&result)
		capi.DestroyResult(&result)
		if err != nil {
			return err
		}
	}
	return nil
}

// ask runs one of Tideline's own queries, and gives its few rows as text.
func (s *session) ask(sql string) ([][]string, error) {
	var result capi.Result
	defer capi.DestroyResult(&result)
	if capi.Query(s.conn, sql, &result) == capi.StateError {
		return nil, resultFailure(&result)
	}
	rows, err := newCursor(&result)
	if err != nil {
		return nil, err
	}
	defer rows.close()
	var all [][]string
	err = rows.each(context.Background(), func(row table.Row) error {
		cells := make([]string, len(rows.columns))
		for i, c := range rows.columns {
			cells[i] = string(table.Style{}.AppendText(nil, c.Type, row.At(i)))
		}
		all = append(all, cells)
		return nil
	})
	return all, err
}

// prepare binds exactly one statement, which lasts until the session closes.
func (s *session) prepare(sql string) (capi.PreparedStatement, error) {
	var statement capi.PreparedStatement
	s.onClose(func() { capi.DestroyPrepare(&statement) })
	if capi.Prepare(s.conn, sql, &statement) == capi.StateError {
		return statement, parseFailure(capi.PrepareError(statement))
	}
	return statement, nil
}

func resultFailure(result *capi.Result) error {
	if message := capi.ResultError(result); message != "" {
		return parseFailure(message)
	}
	return nil
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func identifier(name string) string { return engine.QuoteName(name) }

func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = literal(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

//go:build cgo

package duckdb

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tideline/internal/fault"
)

// databaseFile is a source that is a DuckDB database. It is open only while a query runs.
type databaseFile struct{}

func (databaseFile) open(ctx context.Context, c Config) (*session, error) {
	path, err := c.root()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, unreachable(c.Path, err)
	}
	s, err := openSession(ctx, c)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	s.onClose(func() { _ = file.Close() })
	if err := s.attach(file); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) attach(file *os.File) error {
	path := file.Name()
	locked := fault.New(fault.SourceUnavailable, "%s is locked by a program that is writing to it", path).
		WithHint("Close that program's connection, or have it open the file read-only.")
	if locked.Transient = true; !lockShared(file) {
		return locked
	}
	// The catalog has the name that DuckDB gives it, which the file's views may use.
	name, _, _ := strings.Cut(strings.TrimLeft(filepath.Base(path), "."), ".")
	if slices.Contains([]string{"main", "memory", "system", "temp"}, strings.ToLower(name)) {
		name += "_db"
	}
	err := s.exec(logReads, "ATTACH "+literal(path)+" AS "+identifier(name)+" (TYPE duckdb, READ_ONLY)", "USE "+identifier(name))
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "set lock on file"), strings.Contains(err.Error(), "used by another process"):
		return locked
	}
	return fault.New(fault.SourceUnavailable, "%s cannot be opened: %v", path, err).
		WithHint("It must be a database written by DuckDB. For CSV or Parquet files, name their folder.")
}

func (databaseFile) bind(context.Context, *query) error { return nil }

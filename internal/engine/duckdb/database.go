//go:build cgo

package duckdb

import (
	"context"
	"os"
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
	locked := fault.New(fault.SourceUnavailable, "%s is locked by a program that is writing to it", c.Path).
		WithHint("Close that program's connection, or have it open the file read-only.")
	locked.Transient = true
	if !lockShared(file) {
		_ = file.Close()
		return nil, locked
	}
	s, err := openSession(ctx, c, path)
	if err == nil {
		s.onClose(func() { _ = file.Close() })
		return s, nil
	}
	_ = file.Close()
	f, ok := asFailure(err)
	switch {
	case !ok:
		return nil, err
	case strings.Contains(f.Message, "set lock on file"), strings.Contains(f.Message, "used by another process"):
		return nil, locked
	}
	return nil, fault.New(fault.SourceUnavailable, "%s cannot be opened: %s", c.Path, f.Message).
		WithHint("It must be a database written by DuckDB. For CSV or Parquet files, name their folder.")
}

func (databaseFile) bind(context.Context, *query) error { return nil }

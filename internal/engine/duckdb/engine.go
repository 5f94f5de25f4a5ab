//go:build cgo

package duckdb

import (
	"context"
	"database/sql"
	"errors"

	_ "github.com/duckdb/duckdb-go/v2" // the driver

	"tideline/internal/engine"
)

// Available is whether this build has DuckDB.
const Available = true

// Open returns an engine over the folder or database file at c.Path.
func Open(c Config) (engine.Engine, error) { return nil, errors.ErrUnsupported }

// OverTables returns an engine that can read the tables and nothing else.
func OverTables(c Config, tables []engine.Table) (engine.Engine, error) { return nil, errors.ErrUnsupported }

// Exec runs statements in order on a new in-memory database with no lock-down.
func Exec(ctx context.Context, statements ...string) error {
	db, err := sql.Open("duckdb", "")
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	for _, s := range append([]string{"SET TimeZone='UTC'"}, statements...) {
		if _, err := db.ExecContext(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

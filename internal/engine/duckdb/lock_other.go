//go:build cgo && !linux

package duckdb

import "os"

// lockShared leaves the locking to DuckDB.
func lockShared(*os.File) bool { return true }

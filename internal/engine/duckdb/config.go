// Package duckdb runs queries on embedded DuckDB: over a folder of files, over a
// database file, or over rows that Tideline holds. Each query gets a database of
// its own, locked down to what it may read, so nothing outlives a query. The
// package knows nothing of definitions, windows or the cache.
package duckdb

// DefaultMemoryLimit is what one query may use unless Config says otherwise.
const DefaultMemoryLimit = 384 << 20

// Config says what an engine reads and what it may use.
type Config struct {
	Path    string // a folder, or FILE.duckdb; unused by OverTables
	DataDir string // Tideline's data folder, which no query may read
	TempDir string // where queries spill; the system's if empty
	// MemoryLimit is in bytes, for each query; DefaultMemoryLimit if 0.
	MemoryLimit int64
	Threads     int // for each query; 0 is one for each core that MemoryLimit can feed
}

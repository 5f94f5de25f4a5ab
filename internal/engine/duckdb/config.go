// Package duckdb runs queries on embedded DuckDB: over a folder of files, over a
// database file, or over rows that Tideline holds. It knows nothing of
// definitions, windows or the cache.
//
// DuckDB cannot hold itself to a limit of memory or time, so every query runs in
// a worker: a child process of the same binary, which the operating system caps
// and the server can kill. Any program that imports this package can be its own
// worker. The server's side is engine.go, call.go, process.go, spill.go,
// copies.go and copy_fill.go. The worker's side begins in worker.go.
package duckdb

// DefaultMemoryLimit is what one query may use unless Config says otherwise.
const DefaultMemoryLimit = 384 << 20

// Config says what an engine reads and what it may use.
type Config struct {
	Path    string // a folder, or FILE.duckdb; unused by OverTables
	DataDir string // Tideline's data folder, which no query may read
	TempDir string // where queries spill; the system's if empty
	// MinFree is the room, in bytes, that spills and copies leave on TempDir's disk.
	MinFree int64
	// MemoryLimit is in bytes, for each query; DefaultMemoryLimit if 0.
	MemoryLimit int64
	Threads     int // for each query; 0 is one for each core that MemoryLimit can feed
	// Copies keeps large tables between the queries of OverTables. If it is nil, each query loads its own.
	Copies *Copies
	// Workers, if not nil, bounds the workers of all the engines that share it, by its
	// capacity. A query waits until there is room in it.
	Workers chan struct{}
}

// ProcessMemory is the memory that the operating system lets a worker have, given
// its MemoryLimit. The difference is for what DuckDB does not count.
func ProcessMemory(memoryLimit int64) int64 { return memoryLimit + memoryLimit/4 + 128<<20 }

package app

import (
	"cmp"

	"tideline/internal/config"
	"tideline/internal/engine/duckdb"
	"tideline/internal/fault"
)

const (
	// programBytes is resident outside Go's heap: code, and the data files that are being read.
	programBytes = 128 << 20
	// runBytes is what a run needs for sorting and compressing.
	runBytes = 64 << 20

	defaultChunkCache, minChunkCache = 512 << 20, 32 << 20
	defaultReplies, minReplies       = 128 << 20, 32 << 20
	minQueryBytes                    = 64 << 20
	// defaultPlaces is how many queries run at once on a source, for refs, and for readers.
	defaultPlaces = 2
	// minWorkers is one for a reader, and one for the runs, which never wait behind readers.
	minWorkers = 2
	// copyWorkers write the columnar copies.
	copyWorkers = 2
)

// A memoryPlan divides the server's memory. Sizes are in bytes.
type memoryPlan struct {
	chunkCache, replies, runs int64
	// query is the limit of each DuckDB query that has no setting of its own.
	query int64
	// workers is how many DuckDB processes may exist, and workerBytes the cap of the largest.
	workers     int
	workerBytes int64
	// localQueries is the places for refs, and also those for readers' SQL.
	localQueries int
}

// goLimit is for Go's garbage collector, which would otherwise let the heap reach twice what is in use.
func (p memoryPlan) goLimit() int64 { return p.chunkCache + p.replies + p.runs }

func (p memoryPlan) total() int64 { return programBytes + p.goLimit() + int64(p.workers)*p.workerBytes }

func (p memoryPlan) logAttrs() []any {
	size := func(bytes int64) string { return new(config.Size(bytes)).String() }
	return []any{
		"at_most", size(p.total()), "chunk_cache", size(p.chunkCache), "reply_memory", size(p.replies),
		"duckdb_processes", p.workers, "each_process", size(p.workerBytes),
	}
}

func runMemory(sources map[string]config.Source) int64 {
	runs := 0
	for _, s := range sources {
		runs += cmp.Or(s.MaxQueries, defaultPlaces)
	}
	return int64(max(runs, defaultPlaces)) * runBytes
}

// planMemory takes the sizes that the settings give, and chooses the others to fit
// within memory. If that is not set, they are the defaults.
func planMemory(c config.Config) (memoryPlan, error) {
	p := memoryPlan{
		chunkCache: cmp.Or(int64(c.ChunkCache), defaultChunkCache), replies: cmp.Or(int64(c.ReplyMemory), defaultReplies),
		runs: runMemory(c.Sources), query: duckdb.DefaultMemoryLimit, workers: 2*defaultPlaces + copyWorkers, localQueries: defaultPlaces,
	}
	limits := []config.Size{c.LocalMemory} // 0 stands for p.query
	for _, s := range c.Sources {
		if s.Kind() == config.DuckDB {
			p.workers += cmp.Or(s.MaxQueries, defaultPlaces)
			limits = append(limits, s.MemoryLimit)
		}
	}
	setQuery := func(bytes int64) {
		p.query, p.workerBytes = bytes, 0
		for _, limit := range limits {
			if duckdb.Available {
				p.workerBytes = max(p.workerBytes, duckdb.ProcessMemory(cmp.Or(int64(limit), bytes)))
			}
		}
	}
	setQuery(p.query)
	memory := int64(c.Memory)
	if memory == 0 {
		return p, nil
	}

	p.replies = cmp.Or(int64(c.ReplyMemory), min(max(memory/16, minReplies), defaultReplies))
	p.chunkCache = cmp.Or(int64(c.ChunkCache), minChunkCache)
	// DuckDB may have three quarters of what is left, or all of it if the chunk cache is settled.
	share := memory - programBytes - p.goLimit()
	if c.ChunkCache == 0 {
		share -= share / 4
	}
	for p.query > minQueryBytes && minWorkers*p.workerBytes > share {
		setQuery(p.query - 16<<20)
	}
	if p.workerBytes > 0 {
		p.workers = max(minWorkers, min(p.workers, int(share/p.workerBytes)))
	}
	p.localQueries = min(defaultPlaces, p.workers-1)
	if excess := p.total() - memory; excess > 0 && c.ReplyMemory == 0 {
		p.replies = max(p.replies-excess, minReplies)
	}
	if needed := config.Size(p.total()); needed > c.Memory {
		return p, fault.New(fault.BadRequest, "memory is %s, but these settings need %s", &c.Memory, &needed).
			WithHint("Raise memory, or lower chunk_cache, reply_memory, local_memory, or a source's max_queries or memory_limit.")
	}
	if c.ChunkCache == 0 {
		p.chunkCache += memory - p.total()
	}
	return p, nil
}

//go:build cgo

package duckdb

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"tideline/internal/engine"
	"tideline/internal/sqltext"
	"tideline/internal/table"
)

// Available is whether this build has DuckDB.
const Available = true

// A source is where an engine's tables come from.
type source interface {
	// open starts a database that can reach the source and no other file.
	open(ctx context.Context, c Config) (*session, error)
	// bind defines the tables that the query names.
	bind(ctx context.Context, q *query) error
}

type duck struct {
	config Config
	source source
	free   bool // its queries read Tideline's own rows, at no warehouse cost
}

// Open returns an engine over the folder or database file at c.Path, which need not exist yet.
func Open(c Config) (engine.Engine, error) {
	var err error
	for _, path := range []*string{&c.Path, &c.DataDir, &c.TempDir} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	if err != nil {
		return nil, err
	}
	if _, err := c.root(); err != nil {
		return nil, err
	}
	if slices.Contains([]string{".duckdb", ".ddb", ".db"}, strings.ToLower(filepath.Ext(c.Path))) {
		return &duck{config: c, source: databaseFile{}}, nil
	}
	return &duck{config: c, source: &folder{}}, nil
}

// OverTables returns an engine that can read the tables and nothing else.
func OverTables(c Config, tables []engine.Table) (engine.Engine, error) {
	return &duck{config: c, source: heldTables(slices.Clone(tables)), free: true}, nil
}

// Exec runs statements in order, in UTC, on a new in-memory database with no
// lock-down. It is for writing fixtures, and must never be given a user's text.
func Exec(ctx context.Context, statements ...string) error {
	s, err := openSession(ctx, Config{})
	if err != nil {
		return err
	}
	defer s.close()
	return ended(ctx, s.exec(append([]string{"SET TimeZone = 'UTC'"}, statements...)...))
}

func (d *duck) Describe(ctx context.Context, q engine.Query) ([]table.Column, error) {
	query, err := d.start(ctx, q, false)
	if err != nil {
		return nil, ended(ctx, err)
	}
	defer query.close()
	columns, err := query.describe()
	return columns, ended(ctx, err)
}

func (d *duck) Run(ctx context.Context, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	query, err := d.start(ctx, q, true)
	if err != nil {
		return engine.Stats{Known: true}, ended(ctx, err)
	}
	defer query.close()
	if err = query.stream(ctx, sink); !query.finished || d.free {
		return engine.Stats{Known: d.free || !query.started}, ended(ctx, err)
	}
	stats := query.stats()
	if err == nil && q.Watch != nil && stats.Known {
		return stats, q.Watch(stats)
	}
	return stats, ended(ctx, err)
}

func (d *duck) Estimate(ctx context.Context, q engine.Query) (engine.Estimate, error) {
	query, err := d.start(ctx, q, false)
	if err != nil {
		return engine.Estimate{}, ended(ctx, err)
	}
	defer query.close()
	if d.free {
		return engine.Estimate{}, nil
	}
	scans, err := query.scans()
	return engine.Estimate{Scans: scans}, ended(ctx, query.explain(err))
}

// Close has nothing to free, since no database outlives its query.
func (d *duck) Close() error { return nil }

// start takes a query as far as it can go without a scan.
func (d *duck) start(ctx context.Context, q engine.Query, withRows bool) (*query, error) {
	sql, err := sqltext.Single(q.SQL, sqltext.DuckDB)
	if err != nil {
		return nil, err
	}
	s, err := d.source.open(ctx, d.config)
	if err != nil {
		return nil, err
	}
	query := &query{session: s, sql: sql, params: q.Params, withRows: withRows}
	if err := query.setUp(ctx, d.source, q.Zone); err != nil {
		query.close()
		return nil, query.explain(err)
	}
	return query, nil
}

// ended reports a failure that came with the end of ctx as that end.
func ended(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

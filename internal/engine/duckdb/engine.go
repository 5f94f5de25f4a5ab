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

// duck sends each query to a worker. It reads config.Path or, if that is empty, the tables.
type duck struct {
	config Config
	tables []engine.Table
}

// Open returns an engine over the folder or database file at c.Path, which need not exist yet.
func Open(c Config) (engine.Engine, error) {
	c, err := c.absolute()
	if err != nil {
		return nil, err
	}
	if _, err := c.root(); err != nil {
		return nil, err
	}
	return &duck{config: c}, nil
}

// OverTables returns an engine that can read the tables and nothing else. It is cheap to make.
func OverTables(c Config, tables []engine.Table) (engine.Engine, error) {
	c.Path = ""
	c, err := c.absolute()
	if err != nil {
		return nil, err
	}
	return &duck{config: c, tables: slices.Clone(tables)}, nil
}

// absolute resolves the paths, since a worker keeps the working folder that it started in.
func (c Config) absolute() (_ Config, err error) {
	for _, path := range []*string{&c.Path, &c.DataDir, &c.TempDir} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return c, err
}

// Exec runs statements in order, in UTC, on a new in-memory database in this process,
// with no lock-down. It is for writing fixtures, and must never be given a user's text.
func Exec(ctx context.Context, statements ...string) error {
	s, err := openLocalSession(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	return ended(ctx, s.exec(append([]string{"SET TimeZone = 'UTC'"}, statements...)...))
}

func (d *duck) Describe(ctx context.Context, q engine.Query) ([]table.Column, error) {
	res, err := d.inspect(ctx, opDescribe, q)
	if err != nil {
		return nil, err
	}
	return res.Columns, nil
}

func (d *duck) Estimate(ctx context.Context, q engine.Query) (engine.Estimate, error) {
	res, err := d.inspect(ctx, opEstimate, q)
	if err != nil {
		return engine.Estimate{}, err
	}
	return res.Estimate, nil
}

func (d *duck) inspect(ctx context.Context, op operation, q engine.Query) (*result, error) {
	c, err := d.newCall(op, q)
	if err != nil {
		return nil, err
	}
	return c.do(ctx)
}

func (d *duck) Run(ctx context.Context, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	free := engine.Stats{Known: true}
	c, err := d.newCall(opRun, q)
	if err != nil {
		return free, err
	}
	c.sink = sink
	if d.config.Path == "" {
		badCopy, err := d.runOverTables(ctx, c, q)
		if badCopy && !c.answered {
			_, err = d.runOverTables(ctx, c, q)
		}
		return free, err
	}
	res, err := c.do(ctx)
	if res == nil {
		return engine.Stats{Known: !c.started}, err
	}
	if err == nil && q.Watch != nil && res.Stats.Known {
		err = q.Watch(res.Stats)
	}
	return res.Stats, err
}

// runOverTables gives the worker a columnar copy of each table that has one, and streams the others.
// If a copy could not be read, it drops them and says so.
func (d *duck) runOverTables(ctx context.Context, c *call, q engine.Query) (badCopy bool, _ error) {
	copies := d.config.Copies
	if slices.ContainsFunc(d.tables, copies.needsBuilding) {
		// A mistake in the SQL should not wait for the rows.
		if _, err := d.Describe(ctx, q); err != nil {
			return false, err
		}
	}
	for i, t := range d.tables {
		path, release, err := copies.acquire(ctx, t)
		if err != nil {
			return false, err
		}
		defer release()
		c.request.Tables[i].Copy = path
	}
	c.rows = func(ctx context.Context, i int, yield func(table.Row) error) error {
		var count int64
		defer func() { copies.noteSize(d.tables[i], count) }()
		return d.tables[i].Rows(ctx, func(row table.Row) error {
			count++
			return yield(row)
		})
	}
	res, err := c.do(ctx)
	if res == nil || !res.BadCopy {
		return false, err
	}
	copies.dropWhere(func(damaged *tableCopy) bool { return strings.Contains(copyPaths(c.request.Tables), damaged.path) })
	return true, err
}

// Close has nothing to free: the workers are shared by all engines.
func (d *duck) Close() error { return nil }

func (d *duck) newCall(op operation, q engine.Query) (*call, error) {
	sql, err := sqltext.Single(q.SQL, sqltext.DuckDB)
	if err != nil {
		return nil, err
	}
	r := request{Op: op, Path: d.config.Path, DataDir: d.config.DataDir, TempDir: d.config.TempDir, SQL: sql, Explain: q.Explain, Zone: q.Zone.String()}
	for _, p := range q.Params {
		r.Params, r.Values = append(r.Params, engine.Param{Name: p.Name, Type: p.Type}), r.Values.Append(p.Value)
	}
	for _, t := range d.tables {
		r.Tables = append(r.Tables, tableInfo{Name: t.Name, Columns: t.Columns, Hex: t.Hex})
	}
	return &call{config: d.config, request: r}, nil
}

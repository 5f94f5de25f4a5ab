package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/read"
	"tideline/internal/refresh"
	"tideline/internal/sqltext"
	"tideline/internal/table"
	"tideline/queries"
	"tideline/templates"
)

// The limits on rows that are returned without being cached.
const (
	mostSQLRows     = 10_000
	mostPreviewRows = 100
	mostResultBytes = 32 << 20
)

var errEnough = errors.New("the result has more rows than were asked for")

// firstRows keeps a result's first rows.
type firstRows struct {
	Result
	style       table.Style
	columns     []table.Column
	most, bytes int
}

func (c *firstRows) Columns(columns []table.Column) error {
	c.columns, c.Meta.Columns, c.Data = columns, shown(columns), []json.RawMessage{}
	_, _, err := refresh.Match(columns, columns, "sql")
	return err
}

func (c *firstRows) Row(row table.Row) error {
	if len(c.Data) == c.most || c.bytes+len(row) > mostResultBytes {
		return errEnough
	}
	object := c.style.AppendObject(nil, c.columns, row)
	c.Data, c.bytes = append(c.Data, object), c.bytes+len(object)
	return nil
}

// briefly runs a query that a caller is waiting for.
func (s *Service) briefly(ctx context.Context, e engine.Engine, free slots, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.config.SQLTimeout,
		fault.New(fault.Timeout, "the SQL was stopped at the time limit of %s", s.config.SQLTimeout).
			WithHint("Make it read less, or register it as an API, whose timeout can be set."))
	defer cancel()
	release, err := free.acquire(ctx)
	if err != nil {
		return engine.Stats{Known: true}, err
	}
	defer release()
	return e.Run(ctx, q, sink)
}

// openRefs opens an engine on the published rows of refs, all from one moment.
func (s *Service) openRefs(c Caller, refs []templates.Ref) (e engine.Engine, closeAll func(), level queries.Sensitivity, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, closeAll, err = s.overRefs(refs, func(name string) (*read.Source, error) { return s.rows(c, name) })
	return e, closeAll, s.inherited(&record{Refs: refs}), err
}

// SQL runs a query on the cached APIs that the caller may read, named by ref.
func (s *Service) SQL(ctx context.Context, c Caller, text string) (Result, error) {
	if err := need(c, Reader); err != nil {
		return Result{}, err
	}
	template, err := templates.Parse("sql", text)
	if err != nil {
		return Result{}, err
	}
	now := s.now()
	sql, err := template.Render(templates.Params{Now: now, Window: period.Range{End: period.Day.Next(now)}})
	if err != nil {
		return Result{}, err
	}
	local, closeAll, level, err := s.openRefs(c, template.Refs())
	if err != nil {
		return Result{}, err
	}
	defer closeAll()
	rows := &firstRows{most: mostSQLRows}
	rows.Meta.Sensitivity = level
	if _, err = s.briefly(ctx, local, s.adHoc, engine.Query{SQL: sql, Zone: time.UTC}, rows); errors.Is(err, errEnough) {
		err = fault.New(fault.TooLarge, "the result passes the limit of %d rows or 32 MiB", mostSQLRows).
			WithHint("Add a LIMIT or an aggregate. For all the rows, register the SQL as an API and export it.")
	}
	if err != nil {
		return Result{}, locate(fault.From(err), "sql")
	}
	return rows.Result, nil
}

// Preview runs a definition's backfill SQL for its first rows, and stores none.
// Only the SQL and the fields that render it have to be filled in.
func (s *Service) Preview(ctx context.Context, c Caller, def queries.Definition) (Result, error) {
	if err := need(c, Editor); err != nil {
		return Result{}, err
	}
	spec, err := queries.Compile(queries.Definition{
		Name: "preview", Policy: "full", Source: def.Source, BackfillSQL: def.BackfillSQL, Vars: def.Vars,
		Timezone: def.Timezone, Grain: def.Grain, Binary: def.Binary,
	})
	if err != nil {
		return Result{}, err
	}
	s.mu.Lock()
	err = s.mayQuery(c, spec)
	s.mu.Unlock()
	if err != nil {
		return Result{}, err
	}
	now := s.now().In(spec.Zone)
	window := period.Range{Start: previewStart(def.Start, spec, now), End: spec.Grain.Next(now)}
	rows := &firstRows{most: mostPreviewRows, style: spec.Style}
	if rows.Meta.SQL, err = spec.Backfill.Render(window, now); err != nil {
		return Result{}, err
	}
	src := &source{slots: s.adHoc}
	if len(spec.Refs) > 0 {
		var closeAll func()
		if src.Engine, closeAll, rows.Meta.Sensitivity, err = s.openRefs(c, spec.Refs); err != nil {
			return Result{}, err
		}
		defer closeAll()
	} else if src, err = s.sourceOf(spec, fault.InvalidDefinition); err != nil {
		return Result{}, err
	}
	// Checked bare, so that errors speak of the user's text and not of the LIMIT around it.
	if _, err := describeText(ctx, src.Engine, spec, spec.Backfill.Field, rows.Meta.SQL); err != nil {
		return Result{}, err
	}
	limited := fmt.Sprintf("SELECT * FROM (%s\n) AS tideline LIMIT %d", sqltext.Trim(rows.Meta.SQL), mostPreviewRows+1)
	stats, err := s.briefly(ctx, src.Engine, src.slots, engine.Query{SQL: limited, Zone: spec.Zone}, quiet{rows})
	rows.Meta.Cost = new(src.Weights.Cost(stats))
	unbooked := s.enterTrial(*rows.Meta.Cost, src.Weights, err != nil)
	if err != nil {
		return Result{}, locate(fault.From(err), spec.Backfill.Field)
	}
	return rows.Result, unbooked
}

// previewStart reads a start that may be half typed; one that is not valid is no bound.
func previewStart(start string, spec *queries.Spec, now time.Time) time.Time {
	if back, err := period.ParseDuration(start); err == nil {
		return spec.Grain.Floor(back.Before(now))
	}
	at, _ := period.ParseTime(start, spec.Zone)
	return spec.Grain.Floor(at)
}

// quiet lets a query finish past the rows that are wanted, so that the engine reports its cost.
type quiet struct{ *firstRows }

func (q quiet) Row(row table.Row) error {
	q.Meta.Truncated = q.Meta.Truncated || q.firstRows.Row(row) != nil
	return nil
}

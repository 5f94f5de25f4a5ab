package adhoc

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/catalog"
	"tideline/internal/engine"
	"tideline/internal/executor"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/read"
	"tideline/internal/refresh"
	"tideline/internal/table"
	"tideline/queries"
	"tideline/templates"
)

// The limits on rows that are returned without being cached.
const (
	maxSQLRows     = 10_000
	maxPreviewRows = 100
	maxResultBytes = 32 << 20
)

var errTooManyRows = errors.New("the result has more rows than were asked for")

// firstRows keeps a result's first rows.
type firstRows struct {
	api.Result
	style        table.Style
	columns      []table.Column
	limit, bytes int
}

func (c *firstRows) Columns(columns []table.Column) error {
	c.columns, c.Meta.Columns, c.Data = columns, api.Columns(columns), []json.RawMessage{}
	_, _, err := refresh.Match(columns, columns, "sql")
	return err
}

func (c *firstRows) Row(row table.Row) error {
	if len(c.Data) == c.limit || c.bytes+len(row) > maxResultBytes {
		return errTooManyRows
	}
	object := c.style.AppendObject(nil, c.columns, row)
	c.Data, c.bytes = append(c.Data, object), c.bytes+len(object)
	return nil
}

// openRefs opens an engine on the rows that the caller may read of each ref, all
// from one moment, and gives their greatest sensitivity.
func (q *Queries) openRefs(c auth.Caller, refs []templates.Ref) (target *executor.Target, level queries.Sensitivity, err error) {
	err = q.Catalog.Read(func(view *catalog.View) (err error) {
		target, err = q.Executor.Refs(refs, func(name string) (*read.Source, error) { return q.Rows(view, c, name) })
		level = view.Sensitivity(c, refs)
		return err
	})
	return target, level, err
}

// sendForCaller runs a query that a caller is waiting for.
func sendForCaller(ctx context.Context, c auth.Caller, target *executor.Target, s executor.Statement, sink engine.Sink, r executor.Recorder) error {
	session, err := target.ForCaller(ctx, c.Name)
	if err != nil {
		return err
	}
	defer session.Close()
	return session.Send(ctx, s, sink, r)
}

// SQL runs a query on cached APIs, named by ref.
func (q *Queries) SQL(ctx context.Context, c auth.Caller, r api.SQLRequest) (api.Result, error) {
	template, err := templates.ParseWithParams("sql", r.SQL)
	if err != nil {
		return api.Result{}, err
	}
	arguments, err := queries.BindJSON(template.ParamNames(), r.Params)
	if err != nil {
		return api.Result{}, err
	}
	now := q.Now()
	sql, err := template.Render(templates.Params{Now: now, Window: period.Range{End: period.Day.Next(now)}})
	if err != nil {
		return api.Result{}, err
	}
	target, level, err := q.openRefs(c, template.Refs())
	if err != nil {
		return api.Result{}, err
	}
	defer target.Close()
	rows := &firstRows{limit: maxSQLRows, style: target.Style}
	rows.Meta.Sensitivity = level
	err = sendForCaller(ctx, c, target, executor.Statement{Field: "sql", Query: engine.Query{SQL: sql, Zone: time.UTC, Params: engineParams(arguments)}}, rows, executor.Recorder{})
	if errors.Is(err, errTooManyRows) {
		err = fault.New(fault.TooLarge, "the result passes the limit of %d rows or 32 MiB", maxSQLRows).
			WithHint("Add a LIMIT or an aggregate. For all the rows, register the SQL as an API and export it.")
	}
	if err != nil {
		return api.Result{}, err
	}
	return rows.Result, nil
}

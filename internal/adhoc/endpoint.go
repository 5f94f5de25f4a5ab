package adhoc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tideline/internal/catalog"
	"tideline/internal/engine"
	"tideline/internal/executor"
	"tideline/internal/fault"
	"tideline/internal/format"
	"tideline/internal/read"
	"tideline/internal/refresh"
	"tideline/internal/table"
	"tideline/queries"
	"tideline/templates"
)

func engineParams(arguments []queries.Argument) []engine.Param {
	params := make([]engine.Param, len(arguments))
	for i, a := range arguments {
		params[i] = engine.Param(a)
	}
	return params
}

func endpointStatement(spec *queries.EndpointSpec, arguments []queries.Argument, now time.Time) (executor.Statement, error) {
	sql, err := spec.Render(now)
	return executor.Statement{Field: "sql", Query: engine.Query{SQL: sql, Zone: spec.Zone, Params: engineParams(arguments)}}, err
}

// inTemplate adds to an engine's error the line of the template that it comes from.
func inTemplate(spec *queries.EndpointSpec, now time.Time, err error) error {
	if !fault.Is(err, fault.SQLError) {
		return err
	}
	located := *fault.From(err)
	located.Details.TemplateLine = spec.SourceLine(now, located.Details.Line, located.Details.Column)
	return &located
}

// emptyRefs opens an engine on tables that have the refs' columns in view, and no rows.
func (q *Queries) emptyRefs(view *catalog.View, refs []templates.Ref) (*executor.Target, error) {
	tables := make([]engine.Table, len(refs))
	for i, ref := range refs {
		parent := view.Get(ref.Name)
		columns, err := refColumns(parent, ref)
		if err != nil {
			return nil, err
		}
		tables[i] = engine.Table{Name: ref.Table(), Columns: columns, Hex: parent.Definition.Binary == "hex"}
	}
	return q.Executor.Tables(tables)
}

// CheckEndpoint gives the columns of an endpoint over its refs' definitions in view. It reads no rows.
func (q *Queries) CheckEndpoint(ctx context.Context, view *catalog.View, spec *queries.EndpointSpec) ([]table.Column, error) {
	now := q.Now()
	statement, err := endpointStatement(spec, spec.EmptyArguments(), now)
	if err != nil {
		return nil, err
	}
	target, err := q.emptyRefs(view, spec.Refs)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	columns, err := target.Describe(ctx, statement)
	if err == nil {
		_, _, err = refresh.Match(columns, columns, "sql")
	}
	return columns, inTemplate(spec, now, err)
}

// Call is one request to an endpoint, with its refs' rows pinned. The caller must Close it.
type Call struct {
	Format    format.Format
	Meta      read.Meta // all but Sensitivity
	NextRunAt time.Time // the earliest of the refs'; zero for none
	// Key is the same for two calls only if their results are. It is empty if the
	// SQL reads the clock or draws random values.
	Key string

	executor  *executor.Executor
	spec      *queries.EndpointSpec
	statement executor.Statement
	options   format.Options
	now       time.Time
	sources   map[string]*read.Source
}

// PinFunc pins the rows of one ref for a caller.
type PinFunc func(name string, withSnapshots bool) (*read.Source, error)

// OpenCall pins the refs and works out what the result depends on. It runs nothing.
func (q *Queries) OpenCall(spec *queries.EndpointSpec, arguments []queries.Argument, o read.Options, pin PinFunc) (_ *Call, err error) {
	c := &Call{
		Format: cmp.Or(o.Format, format.JSON), executor: q.Executor, spec: spec, now: q.Now(), sources: map[string]*read.Source{},
	}
	if c.statement, err = endpointStatement(spec, arguments, c.now); err != nil {
		return nil, err
	}
	hexRef := false
	for _, ref := range spec.Refs {
		if c.sources[ref.Name] != nil {
			continue
		}
		src, err := pin(ref.Name, slices.Contains(spec.Refs, templates.Ref{Name: ref.Name, All: true}))
		if err != nil {
			c.Close()
			return nil, err
		}
		c.sources[ref.Name], hexRef = src, hexRef || src.Style.Hex
		c.addMeta(src)
	}
	c.options = format.Options{Style: spec.Style(hexRef), Raw: o.Raw}
	c.options.Style.IntsAsWords = o.IntsAsStrings
	if !spec.Volatile {
		c.Key = c.key()
	}
	return c, nil
}

// addMeta makes the result as old and as stale as the worst of its refs.
func (c *Call) addMeta(src *read.Source) {
	earliest := func(a, b time.Time) time.Time {
		if a.IsZero() || !b.IsZero() && b.Before(a) {
			return b
		}
		return a
	}
	m, ref := &c.Meta, src.Meta(c.now)
	m.Version, m.DriftRows, m.Stale = m.Version+ref.Version, m.DriftRows+ref.DriftRows, m.Stale || ref.Stale
	m.RefreshedAt, m.CoveredThrough = earliest(m.RefreshedAt, ref.RefreshedAt), earliest(m.CoveredThrough, ref.CoveredThrough)
	c.NextRunAt = earliest(c.NextRunAt, src.NextRunAt)
}

func (c *Call) key() string {
	text := fmt.Appendf(make([]byte, 0, 1024), "%s %v %s", c.Format, c.options, c.spec.Zone)
	add := func(part string) { text = append(binary.AppendUvarint(text, uint64(len(part))), part...) }
	add(c.statement.SQL)
	for _, p := range c.statement.Params {
		add(fmt.Sprint(p.Name, " ", p.Type, p.Value == nil))
		add(string(p.Value))
	}
	for _, ref := range c.spec.Refs {
		src := c.sources[ref.Name]
		add(src.RowsKey())
		add(fmt.Sprint(src.Style))
		if ref.All {
			add(fmt.Sprint(src.Snapshots))
		}
	}
	sum := sha256.Sum256(text)
	return "endpoint " + string(sum[:])
}

// Close lets go of the refs' rows.
func (c *Call) Close() {
	for _, src := range c.sources {
		src.Release()
	}
}

// Run computes the result, in one of the named caller's slots.
func (c *Call) Run(ctx context.Context, caller string) (*read.Result, error) {
	target, err := c.executor.Refs(c.spec.Refs, func(name string) (*read.Source, error) {
		c.sources[name].Version.Retain()
		return c.sources[name], nil
	})
	if err != nil {
		return nil, err
	}
	defer target.Close()
	session, err := target.ForCaller(ctx, caller)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	rows := read.NewResultWriter(c.Format, c.options, maxSQLRows)
	switch err := session.Send(ctx, c.statement, rows, executor.Recorder{}); {
	case errors.Is(err, read.ErrResultFull):
		return nil, fault.New(fault.TooLarge, "the result of %s passes the limit of %d rows or 16 MiB", c.spec.Name, maxSQLRows).
			WithHint("Ask for less. The endpoint's SQL can page with LIMIT and OFFSET, from two parameters.")
	case err != nil:
		return nil, inTemplate(c.spec, c.now, err)
	}
	return rows.Result(), nil
}

// HideRefs rewords an error for a caller who may call an endpoint, but not see its
// SQL or read its refs. An engine's message can quote either.
func HideRefs(endpoint string, err error) error {
	why := fault.From(err)
	switch {
	case why == nil:
		return nil
	case why.Code == fault.SQLError:
		return fault.New(why.Code, "the SQL of the endpoint %s failed with these parameters", endpoint).
			WithHint("Check the values. The endpoint's owner sees the cause by making the same call.")
	case why.Code == fault.NotReady:
		return fault.New(why.Code, "the endpoint %s needs an API that has no rows yet", endpoint).WithHint("Try again after its backfill.")
	case why.Code == fault.StorageError:
		return fault.New(why.Code, "the rows behind the endpoint %s cannot be read", endpoint).WithHint("Tell the server's operator.")
	case strings.HasPrefix(why.Details.Field, "claims."):
		return fault.New(why.Code, "the endpoint %s shows each reader its own rows, and this token lacks a usable %s", endpoint, why.Details.Field).
			WithField(why.Details.Field).WithHint("Use a token that has this claim, with a value that fits the column that it filters.")
	case why.Code == fault.Forbidden, why.Code == fault.NotFound:
		return fault.New(why.Code, "the endpoint %s cannot read the rows that it needs", endpoint).
			WithHint("The endpoint's owner sees the cause by making the same call.")
	}
	return err // it is about the request or a limit
}

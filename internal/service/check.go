package service

import (
	"context"
	"slices"
	"time"

	"tideline/internal/engine"
	"tideline/internal/engine/duckdb"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/refresh"
	"tideline/internal/table"
	"tideline/queries"
	"tideline/templates"
)

// checked is a definition whose SQLs the engine has accepted.
type checked struct {
	returned []table.Column
	warnings []fault.Warning
}

// describe gives the columns of a SQL, without a scan.
func describe(ctx context.Context, e engine.Engine, spec *queries.Spec, sql *queries.SQL, window period.Range, asOf time.Time) ([]table.Column, error) {
	text, err := sql.Render(window, asOf)
	if err != nil {
		return nil, err
	}
	return describeText(ctx, e, spec, sql.Field, text)
}

func describeText(ctx context.Context, e engine.Engine, spec *queries.Spec, field, sql string) ([]table.Column, error) {
	const patience = 2 * time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, patience,
		fault.New(fault.SourceUnavailable, "the source did not check %s within %s", field, patience).WithHint("See whether it is overloaded, and try again."))
	defer cancel()
	columns, err := e.Describe(ctx, engine.Query{SQL: sql, Zone: spec.Zone})
	if err != nil {
		return nil, locate(fault.From(err), field)
	}
	return columns, nil
}

// trial plans the first two refreshes of a definition, as if both ran at asOf.
func trial(spec *queries.Spec, axis *plan.Axis, asOf time.Time) (backfill, incremental plan.Plan, err error) {
	request := plan.Request{Kind: plan.Refresh, AsOf: asOf, Lookback: spec.Lookback, Axis: axis}
	if backfill, err = plan.Make(spec, plan.Coverage{}, request); err == nil {
		incremental, err = plan.Make(spec, backfill.Next, request)
	}
	return backfill, incremental, err
}

// check has the engine look at every SQL of a definition, and holds their columns against its fields.
func check(ctx context.Context, e engine.Engine, spec *queries.Spec, now time.Time) (*refresh.Shape, error) {
	now = now.In(spec.Zone)
	columns, err := describe(ctx, e, spec, spec.Backfill, period.Range{Start: spec.StartAt(now), End: spec.Grain.Next(now)}, now)
	if err != nil {
		return nil, err
	}
	shape, err := refresh.Bind(spec, columns)
	if err != nil || spec.Incremental == nil {
		return shape, err
	}
	if spec.Policy == queries.Append && spec.Incremental.Windowed && !spec.Backfill.Windowed && shape.Axis == nil {
		return nil, fault.New(fault.InvalidDefinition, "append would add rows twice: the plain backfill_sql cannot be stopped where incremental_sql takes over").
			WithField("time_column").WithHint("Set time_column, or filter backfill_sql with {{ window \"column\" }} too.")
	}
	_, next, err := trial(spec, shape.Axis, now)
	if err != nil {
		return nil, err
	}
	sql, err := next.Render(next.Window)
	if err != nil {
		return nil, err
	}
	recent, err := describeText(ctx, e, spec, next.SQL.Field, sql)
	if err != nil {
		return nil, err
	}
	if _, _, err := refresh.Match(columns, recent, next.SQL.Field); err != nil || spec.Probe == nil {
		return shape, err
	}
	probed, err := describe(ctx, e, spec, spec.Probe, next.Window, now)
	if err == nil {
		_, err = refresh.ProbeAxis(spec, probed)
	}
	return shape, err
}

// checkOnSource checks a definition without refs.
func (s *Service) checkOnSource(ctx context.Context, spec *queries.Spec) (checked, error) {
	src, err := s.sourceOf(spec, fault.InvalidDefinition)
	if err != nil {
		return checked{}, err
	}
	shape, err := check(ctx, src.Engine, spec, s.now())
	if err != nil {
		return checked{}, err
	}
	return checked{returned: shape.Returned(), warnings: s.pruningWarnings(ctx, src, spec, shape)}, nil
}

// outline is what a child can know of a parent without its rows.
type outline struct {
	columns   []table.Column
	snapshots bool
}

func outlineOf(spec *queries.Spec, returned []table.Column) (outline, error) {
	shape, err := refresh.Bind(spec, returned)
	if err != nil {
		return outline{}, err
	}
	return outline{columns: shape.Layout.Columns, snapshots: spec.Definition.Snapshots != nil}, nil
}

// checkOnRefs checks a definition with refs against its parents: those in proposed, or else as registered.
func (s *Service) checkOnRefs(ctx context.Context, spec *queries.Spec, proposed map[string]outline) (checked, error) {
	tables := make([]engine.Table, len(spec.Refs))
	for i, ref := range spec.Refs {
		parent, ok := proposed[ref.Name]
		if !ok {
			var err error
			if parent, err = s.registeredOutline(ref.Name); err != nil {
				return checked{}, err
			}
		}
		tables[i] = engine.Table{Name: ref.Table(), Columns: parent.columns}
		if ref.All && !parent.snapshots {
			return checked{}, noSnapshots(ref)
		} else if ref.All {
			tables[i].Columns = append([]table.Column{{Name: "_snapshot", Type: table.Type{Kind: table.TimestampTZ, Fraction: 6}}}, parent.columns...)
		}
	}
	local, err := duckdb.OverTables(s.config.Local, tables)
	if err != nil {
		return checked{}, err
	}
	defer local.Close()
	shape, err := check(ctx, local, spec, s.now())
	if err != nil {
		return checked{}, err
	}
	return checked{returned: shape.Returned()}, nil
}

func noSnapshots(ref templates.Ref) error {
	return fault.New(fault.InvalidDefinition, "ref %q \"all\" reads snapshots, and %s keeps none", ref.Name, ref.Name).
		WithHint("Set snapshots in the definition of %s, or leave out \"all\".", ref.Name)
}

func (s *Service) registeredOutline(name string) (outline, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.apis[name]
	spec, err := a.spec()
	if err != nil {
		return outline{}, err
	}
	return outlineOf(spec, a.rec.Returned)
}

// checkDescendants refuses a change of a that would break an API built on it. s.editing is held.
func (s *Service) checkDescendants(ctx context.Context, a *api, spec *queries.Spec, returned []table.Column) error {
	s.mu.Lock()
	descendants := slices.Clone(s.chain(a)[1:])
	s.mu.Unlock()
	changed, err := outlineOf(spec, returned)
	if err != nil {
		return err
	}
	proposed := map[string]outline{a.name: changed}
	for _, child := range descendants {
		childSpec, err := child.spec()
		if err != nil {
			return err
		}
		result, err := s.checkOnRefs(ctx, childSpec, proposed)
		if err == nil {
			proposed[child.name], err = outlineOf(childSpec, result.returned)
		}
		if err != nil {
			broken := fault.New(fault.HasDependents, "the change would break %s, which is built on %s: %s", child.name, a.name, fault.From(err).Message).
				WithHint("Change or delete %s first. To rename a column, add the new one, move %s to it, and then drop the old.", child.name, child.name)
			broken.Details.Dependents = []string{child.name}
			return broken
		}
	}
	return nil
}

package adhoc

import (
	"context"

	"tideline/costing"
	"tideline/internal/engine"
	"tideline/internal/executor"
	"tideline/internal/fault"
	"tideline/internal/plan"
	"tideline/internal/refresh"
	"tideline/internal/table"
	"tideline/queries"
)

// planBackfill plans a definition's backfill as of now, and opens its source. The caller must Close the target.
func (q *Queries) planBackfill(spec *queries.Spec, columns []table.Column) (*executor.Target, plan.Plan, error) {
	shape, err := refresh.Bind(spec, columns)
	if err != nil {
		return nil, plan.Plan{}, err
	}
	backfill, _, err := firstPlans(withoutProbe(spec), shape.Axis, q.Now().In(spec.Zone))
	if err != nil {
		return nil, plan.Plan{}, err
	}
	target, err := q.Executor.Source(spec.Source, fault.InvalidDefinition)
	return target, backfill, err
}

// EstimateBackfill reads the cost of a definition's backfill from the engine's plan. It scans nothing.
func (q *Queries) EstimateBackfill(ctx context.Context, spec *queries.Spec, columns []table.Column) (costing.Cost, error) {
	target, backfill, err := q.planBackfill(spec, columns)
	if err != nil {
		return costing.Cost{}, err
	}
	defer target.Close()
	sql, err := backfill.Render(backfill.Window)
	if err != nil {
		return costing.Cost{}, err
	}
	estimate, err := target.Estimate(ctx, statement(spec, backfill.SQL.Field, sql))
	return target.Weights.Estimated(estimate), err
}

// CheckWindows runs a definition's window checks on its source, stores no row,
// and books the queries. It fails with window_dependent if they find against the SQL.
func (q *Queries) CheckWindows(ctx context.Context, spec *queries.Spec, columns []table.Column) (spent costing.Cost, sent int, _ error) {
	target, backfill, err := q.planBackfill(spec, columns)
	if err != nil {
		return spent, 0, err
	}
	defer target.Close()
	session, err := target.ForRun(ctx, spec)
	if err != nil {
		return spent, 0, err
	}
	defer session.Close()
	source := sourceFunc(func(ctx context.Context, query refresh.Query, sink engine.Sink) error {
		return session.Send(ctx, statement(spec, query.Field, query.SQL), sink, executor.Recorder{Ended: func(a executor.Attempt) error {
			spent, sent = spent.Add(a.Cost), sent+1
			return q.book(target, a)
		}})
	})
	err = refresh.CheckSQL(ctx, refresh.Job{Spec: spec, Plan: backfill, Source: source, Store: q.Store, Columns: columns})
	return spent, sent, err
}

type sourceFunc func(context.Context, refresh.Query, engine.Sink) error

func (f sourceFunc) Query(ctx context.Context, q refresh.Query, sink engine.Sink) error {
	return f(ctx, q, sink)
}

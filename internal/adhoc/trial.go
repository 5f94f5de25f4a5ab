package adhoc

import (
	"context"

	"tideline/costing"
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

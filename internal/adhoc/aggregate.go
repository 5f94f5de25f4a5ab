package adhoc

import (
	"context"

	"tideline/internal/auth"
	"tideline/internal/engine"
	"tideline/internal/executor"
	"tideline/internal/read"
)

// Aggregate has DuckDB compute an aggregate, in one of the caller's slots.
func (q *Queries) Aggregate(ctx context.Context, c auth.Caller, a *read.Aggregate) (*read.Result, error) {
	return a.Run(ctx, func(ctx context.Context, rows engine.Table, query engine.Query, sink engine.Sink) error {
		target, err := q.Executor.Tables([]engine.Table{rows})
		if err != nil {
			return err
		}
		defer target.Close()
		return sendForCaller(ctx, c, target, executor.Statement{Field: "select", Query: query}, sink, executor.Recorder{})
	})
}

package trino

import (
	"context"
	"encoding/json"
	"time"

	"tideline/internal/engine"
	"tideline/internal/engine/trino/lake"
	"tideline/internal/fault"
)

var _ engine.Watcher = (*Engine)(nil)

// Changes implements engine.Watcher.
func (e *Engine) Changes(ctx context.Context, look engine.Look) (engine.Changes, error) {
	return lake.Changes(ctx, look)
}

// runExplain is Run for a query with Explain set. Statistics are turned off:
// for them Trino reads every manifest, and they make a plan change with the data.
func (e *Engine) runExplain(ctx context.Context, query string, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	s := explainStatement(q.Explain, query, q.Zone)
	s.session = map[string]string{"enable_stats_calculator": "false"}
	plan, stats, err := e.readPlan(ctx, s)
	if err != nil && ctx.Err() == nil && !fault.From(err).Transient {
		s.session = nil // access control may deny the property
		plan, stats, err = e.readPlan(ctx, s)
	}
	if err != nil {
		return stats, err
	}
	return stats, engine.SendPlan(sink, plan)
}

func explainStatement(explain, query string, zone *time.Location) statement {
	return statement{before: explain + " WITH tideline_query AS (", query: query, after: ") SELECT * FROM tideline_query", zone: zone}
}

// readPlan runs an EXPLAIN, whose result is one cell.
func (e *Engine) readPlan(ctx context.Context, s statement) (string, engine.Stats, error) {
	var cells [1][1]string
	stats, err := e.execute(ctx, s, func(p page) error {
		if p.data != nil && json.Unmarshal(p.data, &cells) != nil {
			return e.explain(errProtocol, s)
		}
		return nil
	})
	stats.Known = true // nothing is scanned
	return cells[0][0], stats, err
}

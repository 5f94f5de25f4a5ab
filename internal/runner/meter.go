package runner

import (
	"cmp"
	"context"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/catalog"
	"tideline/internal/engine"
	"tideline/internal/executor"
	"tideline/internal/fault"
	"tideline/internal/refresh"
)

// meter sends a step's queries, and stores each attempt with the run and in the ledger.
type meter struct {
	step    *step
	session *executor.Session
}

// Query is refresh.Source.
func (m *meter) Query(ctx context.Context, q refresh.Query, sink engine.Sink) error {
	statement := executor.Statement{Field: q.Field, Query: engine.Query{SQL: q.SQL, Explain: q.Explain, Zone: m.step.spec.Zone}}
	return m.session.Send(ctx, statement, sink, executor.Recorder{
		Starting: func(attempt int) error { return m.starting(q, attempt) },
		Ended:    m.ended,
	})
}

func (m *meter) starting(q refresh.Query, attempt int) error {
	st := m.step
	if q.Explain != "" {
		q.SQL = q.Explain + "\n" + q.SQL
	}
	query := catalog.Query{Purpose: q.Purpose, SQL: q.SQL, Window: q.Window, Status: api.Running, Attempt: attempt,
		Cost: costing.Cost{Unknown: true}, StartedAt: st.config().Now()}
	st.update(func(run *catalog.Run) { run.Queries = append(run.Queries, query) })
	err := st.config().Catalog.Commit(func(tx *catalog.Tx) error { return cmp.Or(putRun(tx, &st.run), putLastQuery(tx, &st.run)) })
	if err != nil { // so it is not sent
		st.update(func(run *catalog.Run) { run.Queries = run.Queries[:len(run.Queries)-1] })
	}
	return err
}

func (m *meter) ended(a executor.Attempt) error {
	st := m.step
	st.update(func(run *catalog.Run) {
		q := &run.Queries[len(run.Queries)-1]
		q.EngineID, q.Cost, q.Status, q.EndedAt = a.EngineID, a.Cost, api.Succeeded, new(st.config().Now())
		run.Cost = run.Cost.Add(a.Cost)
		if q.Purpose == refresh.Check {
			run.CheckCU += a.Cost.CU
		}
		if q.Purpose == refresh.Watch {
			run.WatchCU += a.Cost.CU
		}
		switch {
		case fault.Is(a.Err, fault.Cancelled):
			q.Status, q.Error = api.Cancelled, "the run was cancelled"
		case a.Err != nil:
			q.Status, q.Error = api.Failed, fault.From(a.Err).Message
		case q.Purpose == refresh.Fetch:
			st.fetched = st.fetched.Add(a.Cost)
		}
	})
	err := st.config().Catalog.Commit(func(tx *catalog.Tx) error { return cmp.Or(putRun(tx, &st.run), st.recordLastQuery(tx, &st.run)) })
	st.unrecorded = err != nil
	return err
}

// recordLastQuery stores the run's last query, which has ended, and enters it in the ledger.
func (st *step) recordLastQuery(tx *catalog.Tx, run *catalog.Run) error {
	return cmp.Or(st.config().Ledger.EnterQuery(tx, run, run.Queries[len(run.Queries)-1]), putLastQuery(tx, run))
}

package service

import (
	"context"
	"math/rand/v2"
	"time"

	"tideline/cache"
	"tideline/costing"
	"tideline/internal/engine"
	"tideline/internal/engine/duckdb"
	"tideline/internal/fault"
	"tideline/internal/read"
	"tideline/internal/refresh"
	"tideline/templates"
)

// meter sends a step's queries: with a timeout, retries and a budget, and each one recorded.
type meter struct {
	service *Service
	step    *step
	engine  engine.Engine
	weights costing.Weights
	slots   slots
	spent   float64
	close   func()
}

func (s *Service) newMeter(st *step, done map[*api]*staged) (*meter, error) {
	m := &meter{service: s, step: st, slots: s.local, close: func() {}}
	if len(st.spec.Refs) == 0 {
		src, err := s.sourceOf(st.spec, fault.SourceUnavailable)
		if err != nil {
			return nil, err
		}
		m.engine, m.weights, m.slots = src.Engine, src.Weights, src.slots
		return m, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	st.inputs, _ = s.inputs(&st.api.rec, done)
	var err error
	m.engine, m.close, err = s.overRefs(st.spec.Refs, func(name string) (*read.Source, error) {
		parent := s.apis[name]
		if next := done[parent]; next != nil && next.version != nil {
			return s.unpublished(parent, next)
		}
		return s.published(parent)
	})
	return m, err
}

// unpublished pins a parent's staged rows for its children. s.mu is held.
func (s *Service) unpublished(a *api, next *staged) (*read.Source, error) {
	spec, err := a.spec()
	if err != nil {
		return nil, err
	}
	next.version.Retain()
	src := s.sourceFor(&next.rec, spec, next.version)
	stored := src.Open
	src.Open = func(number uint64) (*cache.Version, error) {
		if number != next.version.Number() {
			return stored(number)
		}
		next.version.Retain()
		return next.version, nil
	}
	return src, nil
}

// overRefs opens an engine that can read the refs and nothing else.
func (s *Service) overRefs(refs []templates.Ref, pin func(name string) (*read.Source, error)) (_ engine.Engine, closeAll func(), err error) {
	var releases []func()
	unpin := func() {
		for _, release := range releases {
			release()
		}
	}
	defer func() {
		if err != nil {
			unpin()
		}
	}()
	tables := make([]engine.Table, len(refs))
	for i, ref := range refs {
		src, err := pin(ref.Name)
		if err != nil {
			return nil, nil, err
		}
		rows, release, err := src.Table(ref.Table(), ref.All)
		src.Release()
		if err != nil {
			return nil, nil, err
		}
		tables[i], releases = rows, append(releases, release)
	}
	local, err := duckdb.OverTables(s.config.Local, tables)
	if err != nil {
		return nil, nil, err
	}
	return local, func() { _ = local.Close(); unpin() }, nil
}

// Query tries the same statement again after a transient fault, with a doubling delay.
func (m *meter) Query(ctx context.Context, q refresh.Query, sink engine.Sink) error {
	const longestDelay = time.Minute
	delay := m.service.config.RetryDelay
	for attempt := 1; ; attempt++ {
		err := m.try(ctx, q, sink, attempt)
		if err == nil {
			return nil
		}
		if why := fault.From(err); !why.Transient || attempt > m.step.spec.Retries || ctx.Err() != nil {
			return locate(why, q.Field)
		}
		select {
		case <-time.After(delay/2 + rand.N(delay)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		delay = min(2*delay, longestDelay)
	}
}

// locate says which of a definition's SQLs the engine objected to.
func locate(err *fault.Error, field string) *fault.Error {
	if (err.Code == fault.SQLError || err.Code == fault.NotReadOnly) && err.Details.Field == "" {
		return err.Within(field).WithField(field)
	}
	return err
}

func (m *meter) try(ctx context.Context, q refresh.Query, sink engine.Sink, attempt int) error {
	s, spec := m.service, m.step.spec
	// Recorded first, so that a crash leaves a query of unknown cost and not none.
	record := Query{Purpose: q.Purpose, SQL: q.SQL, Window: q.Window, Status: Running, Attempt: attempt,
		Cost: costing.Cost{Unknown: true}, StartedAt: s.now()}
	if err := s.recordQuery(m.step, record); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, spec.Timeout,
		fault.New(fault.Timeout, "%s was stopped after its timeout of %s", q.Field, spec.Timeout).WithField("timeout").
			WithHint("No row was changed. Raise timeout, or set batch to read the window in pieces."))
	defer cancel()
	query := engine.Query{SQL: q.SQL, Zone: spec.Zone}
	if spec.BudgetCU > 0 {
		query.Watch = func(stats engine.Stats) error { return m.checkBudget(m.spent + m.weights.Cost(stats).CU) }
	}
	stats, err := m.engine.Run(ctx, query, sink)
	record.EngineID, record.Cost, record.Status, record.EndedAt = stats.ID, m.weights.Cost(stats), Succeeded, new(s.now())
	if m.spent += record.Cost.CU; err != nil {
		record.Status, record.Error = Failed, fault.From(err).Message
		if fault.Is(err, fault.Cancelled) {
			record.Status = Cancelled
		}
	} else if q.Purpose == refresh.Fetch {
		m.step.fetched = m.step.fetched.Add(record.Cost)
	}
	if err := s.recordQuery(m.step, record); err != nil {
		return err
	}
	if overspent := m.checkBudget(m.spent); overspent != nil && (err == nil || fault.From(err).Transient) {
		return overspent
	}
	return err
}

func (m *meter) checkBudget(spent float64) error {
	if budget := m.step.spec.BudgetCU; budget > 0 && spent > budget {
		return fault.New(fault.OverBudget, "the run was stopped at %.0f CU, past its budget_cu of %.0f", spent, budget).WithField("budget_cu").
			WithHint("Nothing was published. Raise budget_cu, or make the SQL read less; tideline compare shows what it costs.")
	}
	return nil
}

// recordQuery stores a query that starts, or the end of the last that did, which enters the ledger.
func (s *Service) recordQuery(st *step, q Query) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	run := &st.run
	var changes []*change
	if q.Status.Ended() {
		run.Queries[len(run.Queries)-1], run.Cost = q, run.Cost.Add(q.Cost)
		changes = append(changes, st.api.edit())
	} else {
		run.Queries = append(run.Queries, q)
	}
	err := s.commit(func(tx *cache.Tx) error {
		if err := st.store(tx, *run); err != nil {
			return err
		}
		if q.Status.Ended() {
			return s.endQuery(tx, st, &changes[0].rec, run)
		}
		return st.storeLastQuery(tx, run)
	}, changes...)
	switch {
	case err != nil && q.Status.Ended():
		st.unentered = true
	case err != nil:
		run.Queries = run.Queries[:len(run.Queries)-1]
	}
	return err
}

// endQuery stores the run's last query, which has ended, and enters it in the ledger.
func (s *Service) endQuery(tx *cache.Tx, st *step, rec *record, run *Run) error {
	if err := s.enterQuery(tx, rec, run, run.Queries[len(run.Queries)-1]); err != nil {
		return err
	}
	return st.storeLastQuery(tx, run)
}

func (st *step) storeLastQuery(tx *cache.Tx, run *Run) error {
	count := len(run.Queries)
	return put(tx, numbered(queryPrefix(st.api.rec.Table, st.number), uint64(count)), run.Queries[count-1])
}

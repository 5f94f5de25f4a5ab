package service

import (
	"slices"
	"time"

	"tideline/cache"
	"tideline/costing"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/refresh"
	"tideline/queries"
)

// outcome is a run that has ended, for the accounts and the lookback advice.
type outcome struct {
	run  *Run // with its final status; warnings may be added
	spec *queries.Spec
	// plan is zero, and spec may be nil, for a run that a crash interrupted.
	plan   plan.Plan
	result *refresh.Result // nil unless the run succeeded
	// fetched is the cost of the fetches that made the result: no probes and no
	// failed attempts, but the pieces that a resumed backfill took over.
	fetched costing.Cost
	// before is the API's record before the run.
	before *record
}

// advance changes rec as publishing the step would. s.mu is held.
func (s *Service) advance(rec *record, st *step, done map[*api]*staged) {
	result, p, now := st.result, st.plan, s.now()
	if p.Kind.Audit() && st.run.Trigger == BySchedule {
		rec.AuditedFrom = st.request.Range.Start
	}
	if p.Kind == plan.Verify {
		return
	}
	rec.Version, rec.RowCount, rec.Coverage = result.Version.Number(), result.Version.RowCount(), result.Next
	rec.Returned, rec.Shown = result.Returned, shown(result.Version.Layout().Columns)
	if p.Kind == plan.Backfill || rec.Oldest.IsZero() || (!result.Oldest.IsZero() && result.Oldest.Before(rec.Oldest)) {
		rec.Oldest = result.Oldest
	}
	if p.Kind == plan.Repair {
		return
	}
	if p.Kind == plan.Backfill {
		rec.RebuildPending, rec.Added, rec.AuditedFrom = false, 0, time.Time{}
	}
	rec.Inputs, rec.LastAsOf, rec.RefreshedAt = st.inputs, s.loadedAsOf(rec, st, done).UTC(), now
	rec.Resume, rec.Failures = nil, 0
	s.followCoverage(rec, done)
	rec.Retired = rec.retiredSince(now.Add(-s.config.KeepVersions))
	rec.Snapshots = st.damage.without(rec.Snapshots)
	rec.snapshot(st.spec, now)
	if p.ReplaceAll && len(rec.Snapshots) <= 1 {
		rec.Inherited = queries.General
	}
	rec.OverdueAt = overdue(st.spec.Schedule, rec.NextRunAt, now.Sub(st.run.CreatedAt))
}

// loadedAsOf dates a load. The first of an API on refs is as old as its parents'
// rows: dated today, it would hold back the clock of every later step while a
// parent replays history, and their snapshots would replace one another. s.mu is held.
func (s *Service) loadedAsOf(rec *record, st *step, done map[*api]*staged) time.Time {
	if len(rec.Refs) == 0 || st.request.AsOfGiven || !rec.LastAsOf.IsZero() {
		return period.Later(st.plan.AsOf, rec.LastAsOf)
	}
	var latest time.Time
	for _, parent := range s.parents(rec) {
		latest = period.Later(latest, upcoming(parent, done).LastAsOf)
	}
	return latest
}

// finish ends a task. One transaction publishes every step's rows, moves its
// coverage, stores its probes and ends its run; if err is set, it only ends the runs.
func (s *Service) finish(t *task, done map[*api]*staged, err error) {
	s.mu.Lock()
	var ended []outcome
	if err == nil {
		ended, err = s.record(t, done, nil)
	}
	if err != nil {
		var unrecorded error
		if ended, unrecorded = s.record(t, nil, err); unrecorded != nil {
			// The runs stay in memory, and the next start marks them interrupted.
			s.log.Error("a failed run could not be recorded", "run", t.steps[0].run.ID, "error", unrecorded)
			t.steps[0].api.rec.Failures++
		}
	}
	for _, member := range t.members {
		member.dropView()
	}
	steps := t.steps
	s.mu.Unlock()

	for _, st := range steps {
		s.cleanUp(st)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.release(t)
	for i, o := range ended {
		steps[i].run = *o.run
		if steps[i].recorded {
			delete(s.steps, o.run.ID)
		}
		s.report(o, &steps[i].api.rec)
	}
	t.next = s.afterRun(steps[0].api, ended[0])
}

// record stores the end of the task's runs, and gives their outcomes even if it fails. s.mu is held.
func (s *Service) record(t *task, done map[*api]*staged, failure error) ([]outcome, error) {
	now := s.now()
	var changes []*change
	var ended []outcome
	for _, st := range t.steps {
		next := st.api.edit()
		o := outcome{run: new(st.current()), spec: st.spec, plan: st.plan, fetched: st.fetched, before: new(st.api.rec)}
		if failure == nil {
			next.rec, o.result = done[st.api].rec.withSettingsOf(&st.api.rec), st.result
		}
		st.end(o.run, &next.rec, failure, now)
		changes, ended = append(changes, next), append(ended, o)
	}
	for a, skipped := range done {
		if skipped.version == nil {
			next := a.edit()
			next.rec.Coverage.Through, next.rec.Failures = skipped.rec.Coverage.Through, 0
			changes = append(changes, next)
		}
	}
	err := s.commit(func(tx *cache.Tx) error {
		for i, st := range t.steps {
			if err := s.recordStep(tx, st, &changes[i].rec, ended[i], now); err != nil {
				return err
			}
		}
		return nil
	}, changes...)
	for _, st := range t.steps {
		st.recorded = err == nil
	}
	return ended, err
}

// withSettingsOf takes over what may change while a task runs.
func (r record) withSettingsOf(current *record) record {
	r.Owner, r.Paused, r.Runs, r.Pruned = current.Owner, current.Paused, current.Runs, current.Pruned
	r.NextRunAt, r.NextAuditAt = current.NextRunAt, current.NextAuditAt
	return r
}

// resumable are the failures that say nothing against the pieces already read.
var resumable = []fault.Code{fault.Interrupted, fault.SourceUnavailable, fault.Timeout, fault.OverBudget, fault.Cancelled, fault.StorageError, fault.ChainFailed}

// end gives the run its final state, and rec what a failure does to it.
func (st *step) end(run *Run, rec *record, failure error, now time.Time) {
	run.Status, run.EndedAt, run.Progress, run.Version = Succeeded, &now, nil, rec.Version
	if result := st.result; result != nil {
		run.Rows, run.Drift, run.Warnings = result.Rows, result.Drift, append(run.Warnings, result.Warnings...)
	}
	if failure == nil {
		return
	}
	why := fault.From(failure)
	if st.err != nil && why.Code == fault.ChainFailed {
		why = fault.From(st.err)
	}
	run.Status, run.Error, run.Rows, run.Drift = Failed, why.Within(rec.Name), refresh.Counts{Read: run.Rows.Read}, nil
	if why.Code == fault.Cancelled {
		run.Status, run.Error = Cancelled, why
	} else if !run.Kind.Audit() {
		rec.Failures++
	}
	if run.Kind == plan.Backfill && !slices.Contains(resumable, why.Code) {
		rec.Resume = nil
	}
}

func (s *Service) recordStep(tx *cache.Tx, st *step, rec *record, o outcome, now time.Time) error {
	if st.unentered {
		if err := s.endQuery(tx, st, rec, o.run); err != nil {
			return err
		}
	}
	if result := o.result; result != nil {
		if result.Staged != nil {
			tx.Publish(result.Staged, now)
			s.untidy[rec.Table] = now
		}
		if result.Probes != nil {
			if err := put(tx, probesKey(rec.Table), result.Probes); err != nil {
				return err
			}
		}
		if err := s.updateTimeline(tx, rec, o); err != nil {
			return err
		}
	}
	if err := s.enterRun(tx, rec, o); err != nil {
		return err
	}
	last := *o.run
	last.Queries = []Query{}
	if drift := last.Drift; drift != nil {
		last.Drift = &refresh.Drift{Missing: drift.Missing, Extra: drift.Extra, Changed: drift.Changed, Periods: []refresh.Change{}, Samples: []refresh.Sample{}}
	}
	rec.LastRun = &last
	tx.Delete(activePrefix + o.run.ID)
	if err := s.pruneRuns(tx, rec, st.number); err != nil {
		return err
	}
	return st.store(tx, *o.run)
}

// pruneRuns drops the history's oldest runs, a few at a time so that the transaction stays small.
func (s *Service) pruneRuns(tx *cache.Tx, rec *record, newest uint64) error {
	const mostKeys = 2000
	keys := 0
	for rec.Pruned+uint64(s.config.KeepRuns) < newest && s.steps[runID(rec.Table, rec.Pruned+1)] == nil {
		tx.Delete(numbered(runPrefix(rec.Table), rec.Pruned+1))
		err := s.store.Scan(cache.Span{Prefix: queryPrefix(rec.Table, rec.Pruned+1)}, func(key string, _ []byte) (bool, error) {
			tx.Delete(key)
			keys++
			return keys < mostKeys, nil
		})
		if keys++; err != nil || keys > mostKeys {
			return err
		}
		rec.Pruned++
	}
	return nil
}

// cleanUp frees what a step held.
func (s *Service) cleanUp(st *step) {
	if st.result != nil {
		st.result.Close()
	}
	if st.base != nil {
		st.base.Release()
	}
	if st.spool != "" {
		s.discardSpools()
	}
}

// report logs an outcome and tells the webhook of it. s.mu is held.
func (s *Service) report(o outcome, rec *record) {
	run := o.run
	log := s.log.With("api", run.API, "run", run.ID, "kind", run.Kind, "status", run.Status, "cu", run.Cost.CU)
	switch {
	case run.Status == Failed:
		log.Warn("run ended", "code", run.Error.Code, "error", run.Error.Message)
		s.notify(eventFailure, run, rec)
		return
	case run.Drift.Rows() > 0:
		s.notify(eventDrift, run, rec)
	case o.before.Failures > 0 && rec.Failures == 0:
		s.notify(eventRecovery, run, rec)
	}
	log.Info("run ended", "rows", run.Rows.Read, "version", run.Version)
}

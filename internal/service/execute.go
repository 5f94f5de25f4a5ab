package service

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/refresh"
)

// execute stages every step of a task, and then publishes all of them or none.
func (s *Service) execute(t *task) {
	defer close(t.done)
	defer t.cancel(nil)
	staged := map[*api]*staged{}
	err := s.stageAll(t, staged)
	if t.ctx.Err() != nil {
		err = context.Cause(t.ctx)
	}
	s.finish(t, staged, err)
}

// staged is what an API will be if its task is published.
type staged struct {
	rec     record
	version *cache.Version // nil if the API was skipped
}

func (s *Service) stageAll(t *task, done map[*api]*staged) (err error) {
	defer func() {
		// One API's trouble must not take down the reads of all the others.
		if cause := recover(); cause != nil {
			s.log.Error("a run panicked", "panic", cause, "stack", string(debug.Stack()))
			err = fault.New(fault.Internal, "the run met a fault in Tideline: %v", cause).WithHint("No row was changed. Please report it, with the server's log.")
		}
	}()
	select {
	case <-t.admitted:
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
	root := t.steps[0]
	for _, member := range t.members {
		st := root
		if member != root.api {
			if st, err = s.follow(t, member, done); err != nil {
				return chainFailure(member.name, err)
			}
		}
		if st == nil {
			continue
		}
		if st.err = s.stage(st, done); st.err != nil && st != root {
			return chainFailure(member.name, st.err)
		} else if st.err != nil {
			return st.err
		}
	}
	return nil
}

func chainFailure(name string, cause error) error {
	why := fault.From(cause)
	err := fault.New(fault.ChainFailed, "the chain failed at %s: %s", name, why.Message).
		WithHint("Every API in the chain keeps its old rows. %s", why.Hint)
	err.Details.API, err.Details.Cause = name, why.Code
	return err
}

// follow makes the step of a descendant; nil if it needs none.
func (s *Service) follow(t *task, child *api, done map[*api]*staged) (*step, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inputs, ready := s.inputs(&child.rec, done)
	if !ready {
		return nil, nil
	}
	if inputs == child.rec.Inputs && !child.rec.needsBackfill() {
		skipped := &staged{rec: child.rec}
		s.followCoverage(&skipped.rec, done)
		done[child] = skipped
		return nil, nil
	}
	root := t.steps[0]
	request := plan.Request{Kind: plan.Refresh, AsOf: period.Later(root.run.AsOf, child.rec.LastAsOf), Force: root.request.Force}
	return s.addStep(t, child, request, Run{Trigger: ByChain, ParentRun: root.run.ID})
}

// upcoming is a's record as it will be once the task is published. s.mu is held.
func upcoming(a *api, done map[*api]*staged) *record {
	if st := done[a]; st != nil {
		return &st.rec
	}
	return &a.rec
}

// inputs names the rows that rec's refs stand for, and reports whether all have rows. s.mu is held.
func (s *Service) inputs(rec *record, done map[*api]*staged) (string, bool) {
	var name strings.Builder
	for _, ref := range rec.Refs {
		parent := upcoming(s.apis[ref.Name], done)
		if parent.Version == 0 || (ref.All && len(parent.Snapshots) == 0) {
			return "", false
		}
		fmt.Fprintf(&name, "%d.%d", parent.Table, parent.Version)
		if ref.All {
			fmt.Fprintf(&name, ".%d.%d", parent.LastSnapshot, len(parent.Snapshots))
		}
		name.WriteByte(' ')
	}
	return name.String(), true
}

// followCoverage makes an API on refs as fresh as its least fresh parent. s.mu is held.
func (s *Service) followCoverage(rec *record, done map[*api]*staged) {
	for i, parent := range s.parents(rec) {
		if through := upcoming(parent, done).Coverage.Through; i == 0 || through.Before(rec.Coverage.Through) {
			rec.Coverage.Through = through
		}
	}
}

// stage carries out one step, and notes in done what it would publish.
func (s *Service) stage(st *step, done map[*api]*staged) error {
	m, err := s.newMeter(st, done)
	if err != nil {
		return err
	}
	defer m.close()
	release, err := m.slots.acquire(st.task.ctx)
	if err != nil {
		return err
	}
	defer release()
	if err = s.attempt(st, m); errors.Is(err, refresh.ErrCannotResume) {
		s.mu.Lock()
		next := st.api.edit()
		next.rec.Resume = nil
		err = s.commit(nil, next)
		s.mu.Unlock()
		if err == nil {
			err = s.attempt(st, m)
		}
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	next := &staged{rec: st.api.rec, version: st.result.Version}
	s.advance(&next.rec, st, done)
	done[st.api] = next
	return nil
}

// attempt plans the step afresh, since it may have waited, and runs it.
func (s *Service) attempt(st *step, m *meter) error {
	s.mu.Lock()
	rec := st.api.rec
	s.mu.Unlock()
	if !st.request.AsOfGiven {
		st.request.AsOf = period.Later(st.request.AsOf, rec.Coverage.Through)
	}
	err := s.survey(st, &rec)
	if err != nil {
		return err
	}
	if st.plan, err = makePlan(&rec, st.spec, st.request); err != nil {
		return err
	}
	s.begin(st)
	backfill := st.plan.Kind == plan.Backfill
	if backfill && st.plan.Wrap && rec.Resume == nil {
		// The filter is written for the time column's type, which may have changed since registration.
		if rec.Returned, err = describe(st.task.ctx, m.engine, st.spec, st.spec.Backfill, st.plan.Window, st.plan.AsOf); err != nil {
			return err
		}
		if st.plan, err = makePlan(&rec, st.spec, st.request); err != nil {
			return err
		}
	}
	job := refresh.Job{
		Spec: st.spec, Plan: st.plan, Source: m, Store: s.store, Table: rec.Table, Columns: rec.Returned, Added: rec.Added,
		Progress: func(p refresh.Progress) { st.progress.Store(&p) },
	}
	if job.Probes, err = get[plan.Probes](s.store, probesKey(rec.Table)); err != nil {
		return err
	}
	if backfill && st.spec.Batch != nil && len(st.spec.Refs) == 0 {
		s.makeResumable(&job, st, &rec)
	}
	job.Plan.Warnings = append(job.Plan.Warnings, st.damage.warnings(&rec)...)
	if rec.Version > 0 && !st.damage.rows {
		if job.Base, err = s.open(&rec); err != nil {
			return err
		}
		st.base = job.Base
	}
	st.result, err = refresh.Run(st.task.ctx, job)
	return err
}

func (s *Service) begin(st *step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	run := &st.run
	run.Status, run.StartedAt = Running, new(s.now())
	run.Kind, run.AsOf, run.Window = st.plan.Kind, st.plan.AsOf.UTC(), st.plan.Window
	s.log.Debug("run started", "api", run.API, "run", run.ID, "kind", run.Kind)
}

// makeResumable has a backfill keep its finished pieces, and skip those of an earlier attempt.
func (s *Service) makeResumable(job *refresh.Job, st *step, rec *record) {
	job.Spool = st.run.ID
	if was := rec.Resume; was != nil {
		job.Spool, job.Resume, st.fetched = was.Spool, &was.Checkpoint, was.Fetched
		job.Plan.Warnings = append(job.Plan.Warnings, fault.Warn("resumed",
			"The backfill went on from the %d pieces that an earlier run had finished, with that run's as_of.", was.Checkpoint.Pieces))
	}
	st.spool = job.Spool
	job.Checkpoint = func(c refresh.Checkpoint) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		next := st.api.edit()
		next.rec.Resume = &resumption{AsOf: st.plan.AsOf.UTC(), Spool: st.spool, Checkpoint: c, Fetched: st.fetched}
		return s.commit(nil, next)
	}
}

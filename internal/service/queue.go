package service

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"tideline/cache"
	"tideline/costing"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/refresh"
	"tideline/queries"
)

// task is a run with the runs of the APIs that depend on it. They are published together.
type task struct {
	steps    []*step // the first was asked for; guarded by Service.mu
	members  []*api  // that it holds, each after its parents; set at admission
	ctx      context.Context
	cancel   context.CancelCauseFunc
	admitted chan struct{}
	done     chan struct{}
	// next is the audit that lookback: auto started at its end; set before done is closed.
	next *task
}

// step is the run of one API in a task.
type step struct {
	task    *task
	api     *api
	spec    *queries.Spec
	number  uint64
	request plan.Request
	run     Run // guarded by Service.mu

	progress atomic.Pointer[refresh.Progress]

	// These belong to the task's goroutine.
	plan    plan.Plan
	fetched costing.Cost // by the fetches that succeeded, in earlier attempts too
	inputs  string
	spool   string
	damage  damage
	base    *cache.Version
	result  *refresh.Result
	err     error
	// recorded says that the run's end is stored.
	recorded bool
	// unentered says that the end of the last query is not stored yet.
	unentered bool
}

// current is a copy of the run as it stands. Service.mu is held.
func (st *step) current() Run {
	run := st.run
	run.Queries, run.Warnings = append([]Query{}, run.Queries...), append([]fault.Warning{}, run.Warnings...)
	if run.Status == Running {
		run.Progress = st.progress.Load()
	}
	return run
}

// activeStep is the run of a that has not ended, if any. Service.mu is held.
func (a *api) activeStep() *step {
	for _, t := range []*task{a.heldBy, a.own} {
		if t == nil {
			continue
		}
		if i := slices.IndexFunc(t.steps, func(st *step) bool { return st.api == a }); i >= 0 {
			return t.steps[i]
		}
	}
	return nil
}

// idle is an error while a has a run or is part of one. Service.mu is held.
func (a *api) idle() error {
	t := a.heldBy
	if a.own != nil {
		t = a.own
	}
	switch {
	case t != nil:
		run := t.steps[0].run
		whose := "its run " + run.ID
		if run.API != a.rec.Name {
			whose = "the run " + run.ID + " of " + run.API
		}
		err := fault.New(fault.RunInProgress, "%s is in %s, which has not ended", a.rec.Name, whose).
			WithHint("Wait for it, or stop it with: tideline cancel %s", run.ID)
		err.Details.Run = run.ID
		return err
	case a.editing:
		return fault.New(fault.RunInProgress, "the definition of %s is being changed", a.rec.Name).WithHint("Try again in a moment.")
	}
	return nil
}

// makePlan plans a run from what is stored of the API.
func makePlan(rec *record, spec *queries.Spec, request plan.Request) (plan.Plan, error) {
	if request.Kind.Audit() && rec.RebuildPending && rec.Version > 0 {
		return plan.Plan{}, fault.New(fault.RebuildRequired, "the rows of %s are from an earlier definition, so they cannot be compared with this one", rec.Name).
			WithHint("Run a refresh first; it will be a backfill.")
	}
	shape, err := refresh.Bind(spec, rec.Returned)
	if err != nil {
		return plan.Plan{}, err
	}
	request.Axis, request.Lookback = shape.Axis, rec.lookback(spec)
	if request.Kind == plan.Refresh && rec.needsBackfill() {
		request.Kind = plan.Rebuild
	}
	if request.Kind == plan.Rebuild && rec.Resume != nil && !request.AsOf.Before(rec.Coverage.Through) {
		request.AsOf = rec.Resume.AsOf
	}
	return plan.Make(spec, rec.Coverage, request)
}

var errStopping = fault.New(fault.NotReady, "the server is stopping").WithHint("Try again when it is back.")

// enqueue records a run of a and sets it going once nothing is in its way. s.mu is held.
func (s *Service) enqueue(a *api, request plan.Request, trigger Trigger, by string) (*task, error) {
	if s.ctx.Err() != nil {
		return nil, errStopping
	}
	if err := a.idle(); err != nil {
		return nil, err
	}
	for _, parent := range s.parents(&a.rec) {
		if parent.rec.Version == 0 && parent.idle() == nil {
			return nil, fault.New(fault.NotReady, "%s refs %s, which has no rows yet", a.rec.Name, parent.rec.Name).
				WithHint("Refresh %s; that computes %s too.", parent.rec.Name, a.rec.Name)
		}
	}
	if !request.AsOfGiven {
		request.AsOf = period.Later(s.now(), a.rec.Coverage.Through)
	}
	t := &task{admitted: make(chan struct{}), done: make(chan struct{})}
	if _, err := s.addStep(t, a, request, Run{Trigger: trigger, By: by}); err != nil {
		return nil, err
	}
	t.ctx, t.cancel = context.WithCancelCause(s.ctx)
	a.own, s.waiting = t, append(s.waiting, t)
	s.admit()
	s.workers.Go(func() { s.execute(t) })
	return t, nil
}

// addStep plans and records a queued run of a. s.mu is held.
func (s *Service) addStep(t *task, a *api, request plan.Request, run Run) (*step, error) {
	spec, err := a.spec()
	if err != nil {
		return nil, err
	}
	p, err := makePlan(&a.rec, spec, request)
	if err != nil {
		return nil, err
	}
	next := a.edit()
	next.rec.Runs++
	now := s.now()
	if !request.Kind.Audit() && due(next.rec.NextRunAt, now) {
		// Any refresh serves the ticks that are due, however many were missed.
		next.rec.NextRunAt = nextTick(spec.Schedule, now)
	}
	if request.Kind.Audit() && run.Trigger == BySchedule {
		next.rec.NextAuditAt = nextAudit(spec, now)
	}
	run.ID, run.API, run.Status, run.CreatedAt = runID(a.rec.Table, next.rec.Runs), a.rec.Name, Queued, now
	run.Kind, run.AsOf, run.Window, run.Version = p.Kind, p.AsOf.UTC(), p.Window, a.rec.Version
	st := &step{task: t, api: a, spec: spec, number: next.rec.Runs, request: request, plan: p, run: run}
	err = s.commit(func(tx *cache.Tx) error {
		tx.Put(activePrefix+run.ID, []byte(a.rec.Name))
		return st.store(tx, run)
	}, next)
	if err != nil {
		return nil, err
	}
	t.steps, s.steps[run.ID] = append(t.steps, st), st
	return st, nil
}

// store writes the run, less its queries, which have records of their own.
func (st *step) store(tx *cache.Tx, run Run) error {
	run.Queries = nil
	return put(tx, numbered(runPrefix(st.api.rec.Table), st.number), run)
}

// admit starts each waiting task that can hold all its APIs at once, so none
// can deadlock. A task does not overtake an older one that needs the same API. s.mu is held.
func (s *Service) admit() {
	wanted := map[*api]bool{}
	s.waiting = slices.DeleteFunc(s.waiting, func(t *task) bool {
		members := []*api{t.steps[0].api}
		if t.steps[0].request.Kind != plan.Verify {
			members = s.chain(members[0])
		}
		free := true
		for _, member := range members {
			// A parent in another task is about to change under the rows that this one would read.
			for _, a := range append(s.parents(&member.rec), member) {
				free = free && a.heldBy == nil && !a.editing && !wanted[a]
			}
		}
		for _, member := range members {
			if wanted[member] = true; free {
				member.heldBy = t
			}
		}
		if free {
			t.members = members
			close(t.admitted)
		}
		return free
	})
}

// release ends a task's hold on its APIs. s.mu is held.
func (s *Service) release(t *task) {
	for _, member := range t.members {
		member.heldBy = nil
	}
	t.steps[0].api.own = nil
	s.waiting = slices.DeleteFunc(s.waiting, func(other *task) bool { return other == t })
	s.admit()
	s.nudge()
}

func due(at, now time.Time) bool { return !at.IsZero() && !at.After(now) }

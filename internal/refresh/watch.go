package refresh

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/table"
)

// observer asks a source's Watcher about the tables of a plan.
type observer struct {
	job *Job
	// fatal is an error that must end the run. Any other only makes it read more.
	fatal error
}

func (o *observer) send(ctx context.Context, q engine.Query, sink engine.Sink) error {
	if o.fatal != nil {
		return o.fatal
	}
	err := o.job.Source.Query(ctx, Query{Purpose: Watch, Field: "watch", SQL: q.SQL, Explain: q.Explain}, sink)
	if ctx.Err() != nil || fault.Is(err, fault.OverBudget) || fault.Is(err, fault.StorageError) {
		o.fatal = err
	}
	return err
}

func (o *observer) changes(ctx context.Context, look engine.Look) (engine.Changes, error) {
	job := o.job
	if job.Watcher == nil {
		return engine.Changes{State: json.RawMessage("{}"), Tables: []engine.TableChange{
			{Table: job.Spec.Source, Method: engine.NotWatched, Reason: "this source does not say what has changed"}}}, nil
	}
	all, elsewhere := job.Plan.WatchedWindows()
	look.Zone, look.Ignored, look.Send = job.Spec.Zone, job.Spec.IgnoresTable, o.send
	var errAll, errElsewhere error
	look.SQL, errAll = job.Plan.RenderWatched(all)
	look.Elsewhere, errElsewhere = job.Plan.RenderWatched(elsewhere)
	if err := errors.Join(errAll, errElsewhere); err != nil {
		return engine.Changes{}, err
	}
	return job.Watcher.Changes(ctx, look)
}

// input finds the periods that one table's change makes due. A plan that cannot be had counts as reading it.
func (o *observer) input(ctx context.Context, c engine.TableChange) plan.Input {
	var failure error
	in := o.job.Plan.Input(c, func(r period.Range) bool {
		var sql string
		reads := true
		if failure == nil {
			sql, failure = o.job.Plan.RenderWatched(r)
		}
		if failure == nil {
			reads, failure = c.Reads(ctx, sql)
		}
		return reads || failure != nil
	})
	if failure != nil {
		in.Reason += "; a plan could not be read, so more periods are due: " + fault.From(failure).Message
	}
	return in
}

// Inspect looks at the tables of a job's SQL, and reads none of their rows.
// since is the State of an earlier answer, or nil; brief is as in engine.Look. The job needs only its Spec,
// Plan, Source and Watcher.
func Inspect(ctx context.Context, job Job, since json.RawMessage, brief bool) (engine.Changes, error) {
	o := observer{job: &job}
	changes, err := o.changes(ctx, engine.Look{Since: since, Brief: brief})
	return changes, cmp.Or(o.fatal, err)
}

// watch asks the source's metadata which periods are due.
func (r *run) watch(ctx context.Context) (*plan.Probes, []period.Range, error) {
	var was plan.Watched
	if stored := r.Job.Probes; stored != nil && stored.Watched != nil && !r.Plan.FromScratch {
		was = *stored.Watched
	}
	o := observer{job: &r.Job}
	changes, err := o.changes(ctx, engine.Look{Since: was.State})
	staleReason := r.Plan.StaleReason(&was)
	if err != nil {
		changes.State, staleReason = was.State, "the tables that the SQL reads could not be found: "+fault.From(err).Message
	}
	if r.Plan.FromScratch {
		staleReason = "this is a backfill"
	}
	for _, c := range changes.Tables {
		if staleReason == "" || c.Method == engine.Ignored {
			r.Inputs = append(r.Inputs, o.input(ctx, c))
			continue
		}
		in := plan.Input{Table: c.Table, State: plan.Changed}
		if c.Method == engine.NotWatched {
			in.State = plan.Unwatched
		} else if !c.Changed {
			in.State = plan.Unchanged
		}
		r.Inputs = append(r.Inputs, in)
	}
	if staleReason != "" {
		r.makeAllDue(staleReason)
	}
	for _, pending := range was.Pending {
		r.addInput(pending)
	}
	due := r.Plan.NeverRead()
	for _, in := range r.Inputs {
		due = append(due, in.Periods...)
	}
	return &plan.Probes{Watched: r.Plan.NewWatched(changes.State)}, due, o.fatal
}

// makeAllDue notes a cause that lies in no one table on each of those that count.
func (r *run) makeAllDue(reason string) {
	all := plan.Input{Periods: r.Plan.Join(r.Plan.Window), Reason: reason + ", so every period is due"}
	noted := false
	for _, in := range r.Inputs {
		if in.State != plan.Ignored {
			all.Table, all.State, noted = in.Table, in.State, true
			r.addInput(all)
		}
	}
	if !noted {
		all.State = plan.Unwatched
		r.addInput(all)
	}
}

// addInput adds periods and their reason to a table's entry in Inputs.
func (r *run) addInput(more plan.Input) {
	more.Periods = r.Plan.Join(more.Periods...)
	if len(more.Periods) == 0 {
		return
	}
	i := slices.IndexFunc(r.Inputs, func(in plan.Input) bool { return in.Table == more.Table })
	if i < 0 {
		r.Inputs = append(r.Inputs, more)
		return
	}
	in := &r.Inputs[i]
	if in.State == plan.Ignored {
		return
	}
	if len(in.Periods) == 0 {
		in.Reason = ""
	}
	if in.State == plan.Unchanged {
		in.State = more.State
	}
	in.Periods, in.Reason = r.Plan.Join(append(in.Periods, more.Periods...)...), strings.TrimPrefix(in.Reason+"; "+more.Reason, "; ")
}

// watchAgain looks at the source after the fetch. The rows may be of any state
// since the first look, so what changed in between is left due for the next
// refresh, even if the source has gone back by then.
func (r *run) watchAgain(ctx context.Context) error {
	if !r.Plan.Watch || len(r.Read) == 0 || r.Result.Probes == nil || r.Result.Probes.Watched == nil {
		return nil
	}
	const reason = "it changed while the last run was reading it"
	before := r.Result.Probes.Watched.State
	o := observer{job: &r.Job}
	changes, err := o.changes(ctx, engine.Look{Since: before, AfterRead: true})
	var pending []plan.Input
	if err != nil {
		changes.State = before
		pending = append(pending, plan.Input{State: plan.Unwatched, Periods: r.Read, Reason: "the last run could not tell whether the source changed while it was reading"})
	}
	for _, c := range changes.Tables {
		in := plan.Input{Table: c.Table, State: plan.Changed, Reason: reason}
		if c.Changed && !c.Failed {
			in.Periods = o.input(ctx, c).Periods
		}
		if c.Failed || c.Undone {
			in.Periods, in.Reason = append(in.Periods, r.Read...), "it may have changed while the last run was reading it"
		}
		if len(in.Periods) > 0 {
			pending = append(pending, in)
		}
	}
	r.Result.Probes = &plan.Probes{Watched: r.Plan.NewWatched(changes.State, pending...)}
	return o.fatal
}

// errKeyLeft stops the merge of a narrowed run that has lost a key's newest
// entry. An older one may lie in any period.
var errKeyLeft = errors.New("a key has left the periods that were read")

// keyLeaves reports whether a cached row gives way to an older entry of its key, or with a nil row to none.
func (m *merger) keyLeaves(was table.Row, old rowScope, row table.Row) bool {
	if !m.Plan.WholeIfKeyLeaves || !old.authoritative || old.expired {
		return false
	}
	if row == nil || m.shape.updated != absent && m.shape.newer(was, row) > 0 {
		return true
	}
	now, err := m.scopeOf(row)
	return err == nil && now.at.Before(m.Spec.Grain.Floor(old.at))
}

// widen makes the run start over, to read every period.
func (r *run) widen() error {
	for _, in := range r.Inputs {
		if len(in.Periods) > 0 {
			r.addInput(plan.Input{Table: in.Table, Periods: []period.Range{r.Plan.Window},
				Reason: "a key lost its newest entry, and an older one may lie in any period"})
		}
	}
	r.Close()
	r.Plan = r.Plan.Widen()
	r.Result = &Result{Next: r.Plan.Next, Read: r.Plan.Ranges, Warnings: r.Plan.Warnings,
		Inputs: r.Inputs, Probes: r.Result.Probes, Checks: r.Result.Checks}
	r.tally, r.splits = Tally{}, nil
	r.closeSpools()
	return r.open()
}

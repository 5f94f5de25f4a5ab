package refresh

import (
	"context"
	"maps"
	"time"

	"github.com/cespare/xxhash/v2"

	"tideline/internal/display"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/table"
	"tideline/queries"
)

// ProbeAxis checks the columns of a probe's result, and gives the axis of its first.
func ProbeAxis(spec *queries.Spec, columns []table.Column) (*plan.Axis, error) {
	const hint = "Return the period first, then values that change when its data does, such as max(modified), count(*)."
	if len(columns) < 2 {
		return nil, fault.New(fault.InvalidDefinition, "probe_sql returns a period but no values for it").WithField("probe_sql").WithHint(hint)
	}
	axis, err := plan.NewAxis(spec, columns[0])
	if err != nil {
		return nil, fault.From(err).Within("probe_sql").WithField("probe_sql").WithHint(hint)
	}
	return axis, nil
}

// narrow cuts the run down to the periods that have changed, as a probe or watch
// finds them. What was seen is taken before the fetch and published with its
// rows, so neither a later change nor a failed run is forgotten.
func (r *run) narrow(ctx context.Context) error {
	find, phase := r.probe, Probe
	if r.Plan.Watch {
		find, phase = r.watch, Watch
	}
	if r.Plan.Probe == nil && !r.Plan.Watch || r.Resume != nil {
		return nil
	}
	r.report(Progress{Phase: string(phase)})
	seen, due, err := find(ctx)
	r.Result.Probes = seen
	if err != nil || r.Plan.FromScratch {
		return err
	}
	r.Plan = r.Plan.Narrow(due)
	r.Read, r.Next, r.Idle = r.Plan.Ranges, r.Plan.Next, r.Plan.Watch && len(r.Plan.Ranges) == 0
	return nil
}

// probe runs the probe query, and finds the periods for which it returns other values than before.
func (r *run) probe(ctx context.Context) (*plan.Probes, []period.Range, error) {
	window := *r.Plan.Probe
	sql, err := r.Spec.Probe.Render(window, r.Plan.AsOf)
	if err != nil {
		return nil, nil, err
	}
	sink := &probeSink{spec: r.Spec, probes: plan.Probes{Window: window}}
	err = r.Source.Query(ctx, Query{Purpose: Probe, Field: r.Spec.Probe.Field, SQL: sql, Window: window}, sink)
	if err != nil || r.Plan.FromScratch {
		return &sink.probes, nil, err
	}
	was, err := r.dropUnprobedPeriods(sink.probes)
	return &sink.probes, r.Plan.Changed(was, sink.probes), err
}

// dropUnprobedPeriods gives the stored probes, less the periods that have cached rows but
// have never had a probe row. The probe cannot see those change, most often
// because it groups by a longer period than the grain.
func (r *run) dropUnprobedPeriods(now plan.Probes) (*plan.Probes, error) {
	if r.Job.Probes == nil || !r.Plan.Replace {
		return r.Job.Probes, nil
	}
	was := plan.Probes{Window: r.Job.Probes.Window, Digests: maps.Clone(r.Job.Probes.Digests)}
	var unprobed []time.Time
	for _, silent := range r.Plan.Silent(was, now) {
		var last time.Time
		err := r.scan(silent, false, func(at time.Time, _ []byte, _ bool) (bool, error) {
			if start := r.Spec.Grain.Floor(at); !start.Equal(last) {
				unprobed, last = append(unprobed, start), start
			}
			return true, nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, start := range unprobed {
		was.Forget(start)
	}
	if len(unprobed) > 0 {
		r.warn("probe_incomplete", "probe_sql returns no row for %s with cached rows, such as %s. Such periods are always fetched. Make it return one row for each %s.",
			display.Plural(len(unprobed), "period"), r.when(unprobed[0]), r.Spec.Grain)
	}
	return &was, nil
}

// probeSink sums up the rows of a probe by period.
type probeSink struct {
	spec   *queries.Spec
	axis   *plan.Axis
	probes plan.Probes
}

func (p *probeSink) Columns(columns []table.Column) (err error) {
	p.probes.Digests = map[int64]uint64{}
	if p.axis, err = ProbeAxis(p.spec, columns); err != nil {
		mismatch := *fault.From(err)
		mismatch.Code = fault.SchemaMismatch
		return &mismatch
	}
	return nil
}

func (p *probeSink) Row(row table.Row) error {
	v := row.At(0)
	if v == nil {
		return nil
	}
	at, err := p.axis.Of(v)
	if err == nil && p.probes.Window.Contains(at) {
		p.probes.Digests[p.spec.Grain.Floor(at).Unix()] += xxhash.Sum64(row)
	}
	return err
}

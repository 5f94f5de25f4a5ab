package service

import (
	"cmp"
	"context"
	"fmt"

	"tideline/cache"
	"tideline/costing"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/queries"
)

func tuningKey(t cache.TableID) string { return ownedPrefix(t) + "tuning" }

// tuning is what an API's runs have shown of its lookback.
type tuning struct {
	// Basis names what lateness was measured in. Evidence on another basis is dropped.
	Basis    string           `json:"basis"`
	Evidence costing.Evidence `json:"evidence"`
	Auto     costing.Auto     `json:"auto"`
}

func (s *Service) loadTuning(rec *record, spec *queries.Spec) (tuning, error) {
	basis := fmt.Sprintf("%s %s %q %q", spec.Grain, spec.Zone, spec.Definition.TimeColumn, spec.Source)
	t, err := get[tuning](s.store, tuningKey(rec.Table))
	if err != nil || t == nil || t.Basis != basis {
		return tuning{Basis: basis}, err
	}
	if rec.Lookback == nil {
		t.Auto = costing.Auto{} // the lookback or its limits were edited
	}
	return *t, nil
}

// untunable says why a definition has no lookback advice, or is empty.
func untunable(spec *queries.Spec) string {
	switch {
	case spec.Policy == queries.Full:
		return "The policy full reads everything each time, and has no lookback."
	case spec.Definition.TimeColumn == "":
		return "Lateness cannot be measured without a time_column; add one to the definition."
	}
	return ""
}

func (s *Service) setting(rec *record, spec *queries.Spec) costing.Setting {
	setting := costing.Setting{
		Grain: spec.Grain, Covered: cmp.Or(rec.Coverage.Through, s.now()).In(spec.Zone), Kept: rec.Coverage.Kept(),
		Lookback: rec.lookback(spec), Weights: s.weights(rec.Definition, len(rec.Refs)),
	}
	if spec.Probe != nil {
		setting.ProbeLookback = spec.ProbeLookback
	}
	return setting
}

func limits(spec *queries.Spec) costing.Limits {
	return costing.Limits{Min: spec.Auto.Min, Max: spec.Auto.Max, First: spec.Lookback, Share: spec.Auto.Share}
}

// reading describes a run that succeeded; rec is the record after it.
func (o outcome) reading(rec *record) costing.Reading {
	spec, p := o.spec, o.plan
	r := costing.Reading{
		Grain: spec.Grain, Before: o.before.Coverage.Through.In(spec.Zone), After: rec.Coverage.Through.In(spec.Zone),
		Lookback: o.before.lookback(spec), Range: p.Window, Whole: p.Whole, Cost: o.fetched,
		Oldest: rec.Oldest.In(spec.Zone), Changes: map[int64]int64{},
	}
	switch p.Kind {
	case plan.Backfill:
		r.Kind = costing.Loaded
	case plan.Verify:
		r.Kind = costing.Verified
	case plan.Repair:
		r.Kind = costing.Repaired
	default:
		if r.Kind = costing.Refreshed; p.Probe != nil {
			r.Probed, r.Cost = true, o.run.Cost
		}
		if spec.Policy == queries.Append {
			return r // every row that it adds is new, however early it arrived
		}
	}
	for _, change := range o.result.Changes {
		if spec.Policy == queries.Merge {
			change.Extra = 0 // no lookback would have deleted them
		}
		if change.Rows() > 0 {
			r.Changes[change.Period.Unix()] = change.Rows()
		}
	}
	return r
}

// tune adds a run to the evidence, and lets lookback: auto act on it. s.mu is held.
func (s *Service) tune(tx *cache.Tx, rec *record, o outcome, savedCU float64) error {
	own := o.run.Trigger == ByTuning
	if why := o.run.Error; own && (why == nil || why.Code != fault.Interrupted && why.Code != fault.SourceUnavailable) {
		rec.FollowUp = nil // done, or no use trying again
	}
	if o.spec == nil || untunable(o.spec) != "" || (o.result == nil && !own) {
		return nil
	}
	t, err := s.loadTuning(rec, o.spec)
	if err != nil {
		return err
	}
	if own && o.run.Kind == plan.Verify {
		t.Auto = t.Auto.Charged(o.run.Cost.CU)
	}
	if o.result == nil {
		return put(tx, tuningKey(rec.Table), t)
	}
	ran := costing.Outcome{Run: o.run.ID, Reading: o.reading(rec), Own: own, SavedCU: savedCU}
	t.Evidence, ran.Finding = t.Evidence.Observe(ran.Reading)
	if o.spec.Auto == nil || o.run.Kind == plan.Backfill {
		rec.FollowUp = nil
	}
	if o.spec.Auto != nil {
		var next *costing.FollowUp
		t.Auto, next = t.Auto.Step(t.Evidence, s.setting(rec, o.spec), limits(o.spec), ran)
		rec.Lookback, rec.FollowUp = new(t.Auto.Lookback(o.spec.Grain, limits(o.spec))), rec.FollowUp.Then(next)
	}
	return put(tx, tuningKey(rec.Table), t)
}

// afterRun starts the run that lookback: auto has asked for, if any. s.mu is held.
func (s *Service) afterRun(a *api, o outcome) *task {
	next := a.rec.FollowUp
	if next == nil || o.result == nil || a.rec.Paused {
		return nil
	}
	// At the same as_of, so that it sees the source as the run before it did.
	request := plan.Request{Kind: plan.Verify, AsOf: o.run.AsOf, AsOfGiven: true, Range: next.Range, Unasked: true}
	if next.Repair {
		request.Kind = plan.Repair
	}
	t, err := s.enqueue(a, request, ByTuning, "")
	if err != nil && s.ctx.Err() == nil {
		s.log.Warn("an audit for lookback: auto could not start", "api", a.name, "kind", request.Kind, "error", err)
	}
	return t
}

// Advice gives the observed lateness of an API, and the shortest lookback that
// catches the target share of it.
func (s *Service) Advice(c Caller, name string, target float64) (costing.Advice, error) {
	rec, compile, err := s.inspect(c, name)
	if err != nil {
		return costing.Advice{}, err
	}
	if !(target > 0 && target <= 1) {
		return costing.Advice{}, fault.New(fault.BadRequest, "target is %v, which is not a share of the changes", target).
			WithField("target").WithHint("Give a number above 0 and at most 1, such as 0.999.")
	}
	spec, err := compile()
	if err != nil {
		return costing.Advice{}, err
	}
	if why := untunable(spec); why != "" {
		return costing.Advice{Current: spec.Lookback.String(), Target: target, Reason: why, Candidates: []costing.Candidate{}, Warnings: []fault.Warning{}}, nil
	}
	t, err := s.loadTuning(&rec, spec)
	if err != nil {
		return costing.Advice{}, err
	}
	advice := t.Evidence.Advise(s.setting(&rec, spec), target)
	if spec.Auto != nil {
		advice.Auto = t.Auto.Status(limits(spec))
	}
	if !spec.Incremental.Windowed {
		advice.Reason += " The incremental SQL is plain and looks back from the present, so add the time between two runs."
	}
	return advice, nil
}

// ApplyLookback sets an API's lookback to the one given, or if that is empty to
// the one recommended for target. It gives the advice as it then stands.
func (s *Service) ApplyLookback(ctx context.Context, c Caller, name, lookback string, target float64) (costing.Advice, error) {
	s.mu.Lock()
	a, err := s.owned(c, name)
	var spec *queries.Spec
	if err == nil {
		spec, err = a.spec()
	}
	s.mu.Unlock()
	if err != nil {
		return costing.Advice{}, err
	}
	advice, err := s.Advice(c, name, target)
	if err = cmp.Or(err, movable(spec)); err != nil {
		return costing.Advice{}, err
	}
	def := spec.Definition
	switch {
	case lookback != "":
		def.Lookback = lookback
	case spec.Auto != nil:
		return costing.Advice{}, fault.New(fault.BadRequest, "%s has lookback: auto, which sets itself", name).
			WithField("lookback").WithHint("To fix it at one value, name that lookback.")
	case advice.Recommended == nil:
		return costing.Advice{}, fault.New(fault.BadRequest, "there is no recommended lookback for %s yet. %s", name, advice.Reason).
			WithField("lookback").WithHint("Wait for more runs, run a verify, or name a lookback.")
	default:
		def.Lookback = *advice.Recommended
	}
	if _, notFixed := period.ParseDuration(def.Lookback); notFixed == nil {
		def.MinLookback, def.MaxLookback, def.AuditShare = "", "", nil
	}
	if _, _, err := s.Put(ctx, c, def, PutOptions{NoRun: true}); err != nil {
		return costing.Advice{}, err
	}
	return s.Advice(c, name, target)
}

// movable refuses a definition whose SQL would not follow another lookback.
func movable(spec *queries.Spec) error {
	switch {
	case spec.Incremental == nil:
		return fault.New(fault.InvalidDefinition, "%s has the policy full, which has no lookback", spec.Name).
			WithField("policy").WithHint("Use the policy merge or replace_window to refresh only the recent part.")
	case !spec.Incremental.Windowed:
		return fault.New(fault.InvalidDefinition, "the incremental SQL of %s is plain: its lookback is in its text, so another cannot be set", spec.Name).
			WithField("incremental_sql").
			WithHint("Replace its time filter with {{ window %q }}, and it will follow lookback.", cmp.Or(spec.Definition.TimeColumn, "column"))
	}
	return nil
}

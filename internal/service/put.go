package service

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/plan"
	"tideline/queries"
)

// PutOptions say what follows a registration.
type PutOptions struct {
	NoRun bool // do not start the backfill
	// Rebuild settles a change of meaning: true loads the rows again, false keeps them, nil refuses it.
	Rebuild *bool
	Force   bool // goes to the run
}

// Put registers or updates a definition, and reports whether it is new. If a
// backfill was started, it is the API's ActiveRun.
func (s *Service) Put(ctx context.Context, c Caller, def queries.Definition, options PutOptions) (_ API, created bool, err error) {
	if err := c.need(Editor); err != nil {
		return API{}, false, err
	}
	spec, err := queries.Compile(def)
	if err != nil {
		return API{}, false, err
	}
	s.mu.Lock()
	a, err := s.vet(c, spec)
	if a != nil && a.idle() != nil && err == nil {
		defer s.mu.Unlock()
		// Applying the same file twice is no edit, even while its backfill runs.
		if options.Rebuild == nil && len(ChangedFields(a.rec.Definition, spec.Definition)) == 0 {
			return s.show(c, a, s.children())(), false, nil
		}
		return API{}, false, a.idle()
	}
	s.mu.Unlock()

	// A source may be slow to answer, so it is asked before other edits are held up.
	var result checked
	if err == nil && len(spec.Refs) == 0 {
		result, err = s.checkOnSource(ctx, spec)
	}
	if err != nil {
		return API{}, false, err
	}
	s.editing.Lock()
	defer s.editing.Unlock()
	e := &edit{service: s, caller: c, spec: spec, options: options, checked: result}
	if err := e.hold(); err != nil {
		return API{}, false, err
	}
	defer e.close()
	if err := e.prepare(ctx); err != nil {
		return API{}, false, err
	}
	shown, err := e.commit()
	return shown, e.created, err
}

// vet checks the caller's rights and the definition's place among the others,
// and gives the API that it would replace. s.mu is held.
func (s *Service) vet(c Caller, spec *queries.Spec) (*api, error) {
	a := s.apis[spec.Name]
	if a != nil {
		if _, err := s.owned(c, spec.Name); err != nil {
			return nil, err
		}
		// An owner who has lost sight of a parent could otherwise drop the ref and keep the rows.
		if !s.mayRead(c, &a.rec) {
			return nil, refusal(c, a.name)
		}
	}
	if err := s.mayQuery(c, spec); err != nil {
		return nil, err
	}
	if err := mayEndorse(c, a, spec); err != nil {
		return nil, err
	}
	proposed := &record{Refs: spec.Refs, Sensitivity: spec.Sensitivity}
	if a != nil && slices.Contains(s.ancestors(proposed), a) {
		return nil, fault.New(fault.Cycle, "%s would depend on itself: %s", spec.Name, strings.Join(s.pathTo(a, proposed, []string{a.name}), " refs ")).
			WithField("backfill_sql").WithHint("Remove one of these refs. For a running total, see docs/chains.md.")
	}
	if a != nil {
		proposed.Inherited = s.stillInherited(&a.rec, proposed)
	}
	level := s.sensitivity(proposed)
	if level > queries.General && spec.Public {
		return nil, fault.New(fault.InvalidDefinition, "%s cannot be public: it holds rows from an API that is %s", spec.Name, level).
			WithField("access").WithHint("Use access: token. An API is at least as sensitive as those it refs.")
	}
	if a == nil || level == queries.General {
		return a, nil
	}
	for _, child := range s.chain(a)[1:] {
		if child.rec.Public {
			err := fault.New(fault.HasDependents, "%s cannot be %s while %s, which is built on it, is public", spec.Name, level, child.name).
				WithField("sensitivity").WithHint("Give %s access: token first.", child.name)
			err.Details.Dependents = []string{child.name}
			return nil, err
		}
	}
	return a, nil
}

// stillInherited is the sensitivity of rows that stay cached when a definition drops their ref. s.mu is held.
func (s *Service) stillInherited(old, proposed *record) queries.Sensitivity {
	if level := s.inherited(old); old.Version > 0 && level > s.inherited(&record{Refs: proposed.Refs}) {
		return level
	}
	return queries.General
}

// pathTo extends path along refs from rec to target, which rec depends on. s.mu is held.
func (s *Service) pathTo(target *api, rec *record, path []string) []string {
	for _, parent := range s.parents(rec) {
		if parent == target {
			return append(path, parent.name)
		}
		if slices.Contains(s.ancestors(&parent.rec), target) {
			return s.pathTo(target, &parent.rec, append(path, parent.name))
		}
	}
	return path
}

// mayEndorse lets an editor keep a certification only while the rows keep their meaning.
func mayEndorse(c Caller, a *api, spec *queries.Spec) error {
	const certified = "certified"
	if c.Role == Admin || spec.Definition.Endorsement != certified {
		return nil
	}
	if a != nil && a.rec.Definition.Endorsement == certified {
		if old, err := a.spec(); err == nil && len(spec.Changes(old)) == 0 && old.Definition.IncrementalSQL == spec.Definition.IncrementalSQL {
			return nil
		}
	}
	return fault.New(fault.Forbidden, "only an admin may certify an API, or change the SQL of a certified one").
		WithField("endorsement").WithHint("Use endorsement: promoted, and ask an admin to certify it.")
}

// ChangedFields names the fields in which two definitions differ.
func ChangedFields(a, b queries.Definition) []string {
	fields := func(def queries.Definition) (all map[string]json.RawMessage) {
		data, _ := json.Marshal(def)
		_ = json.Unmarshal(data, &all)
		return all
	}
	was, now := fields(a), fields(b)
	either := maps.Clone(was)
	maps.Copy(either, now)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool { return string(was[name]) == string(now[name]) })
}

// edit is one registration under way. Service.editing is held.
type edit struct {
	service *Service
	caller  Caller
	spec    *queries.Spec
	options PutOptions
	checked checked

	api     *api
	old     *queries.Spec // nil if the API is new or its stored definition no longer compiles
	rec     record
	created bool
	// keepsProbes is false if periods have to be read again whatever the probe says.
	keepsProbes bool
	base        *cache.Version
	staging     *cache.Staging
	notes       []fault.Warning // about this change alone
}

// hold keeps runs away from the API until close.
func (e *edit) hold() (err error) {
	s := e.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.api, err = s.vet(e.caller, e.spec); err != nil {
		return err
	}
	if e.created = e.api == nil; e.created {
		e.api = &api{name: e.spec.Name, rec: record{Name: e.spec.Name, Owner: e.caller.Name, CreatedAt: s.now()}}
		e.api.rec.Table, err = s.store.NewTable()
	} else if err = e.api.idle(); err == nil {
		e.old, _ = e.api.spec()
	}
	if err == nil {
		e.api.editing, e.rec = true, e.api.rec
		e.rec.Inherited = s.stillInherited(&e.api.rec, &record{Refs: e.spec.Refs})
	}
	return err
}

func (e *edit) close() {
	s := e.service
	if e.staging != nil {
		e.staging.Close()
	}
	if e.base != nil {
		e.base.Release()
	}
	s.mu.Lock()
	e.api.editing = false
	s.admit()
	s.nudge()
	s.mu.Unlock()
	s.discardSpools()
}

// prepare does the slow part, without Service.mu.
func (e *edit) prepare(ctx context.Context) (err error) {
	if len(e.spec.Refs) > 0 {
		if e.checked, err = e.service.checkOnRefs(ctx, e.spec, nil); err != nil {
			return err
		}
	}
	if err := e.settleRows(); err != nil {
		return err
	}
	if !e.created {
		if err := e.service.checkDescendants(ctx, e.api, e.spec, e.rec.Returned); err != nil {
			return err
		}
	}
	return e.relayout(ctx)
}

func (e *edit) commit() (API, error) {
	s, rec, spec := e.service, &e.rec, e.spec
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	changed := ChangedFields(rec.Definition, spec.Definition)
	e.define(changed, now)
	next := &change{api: e.api, rec: rec.withSettingsOf(&e.api.rec)}
	e.reschedule(&next.rec, changed, now)
	err := s.commit(func(tx *cache.Tx) error {
		if e.staging != nil {
			tx.Publish(e.staging, now)
		}
		if !e.keepsProbes || slices.Contains(changed, "probe_sql") {
			tx.Delete(probesKey(rec.Table))
		}
		return e.log(tx, changed, now)
	}, next)
	if err != nil {
		return API{}, err
	}
	e.api.spec, e.api.editing = func() (*queries.Spec, error) { return spec, nil }, false
	s.untidy[rec.Table] = now
	s.register(e.api)
	s.announce(e.api)
	if !e.options.NoRun && (rec.Version == 0 || (e.options.Rebuild != nil && *e.options.Rebuild)) {
		if _, err := s.enqueue(e.api, plan.Request{Kind: plan.Refresh, Force: e.options.Force}, ByCaller, e.caller.Name); err != nil {
			e.notes = append(e.notes, fault.Warn("backfill_not_started", "%s. %s", fault.From(err).Message, fault.From(err).Hint))
		}
	}
	shown := s.show(e.caller, e.api, s.children())()
	shown.Warnings = append(shown.Warnings, e.notes...)
	return shown, nil
}

// define puts the definition in the record.
func (e *edit) define(changed []string, now time.Time) {
	rec, spec := &e.rec, e.spec
	if len(changed) > 0 {
		rec.Revision, rec.UpdatedAt, rec.Resume = rec.Revision+1, now, nil
	}
	if slices.ContainsFunc(changed, func(field string) bool { return strings.HasSuffix(field, "lookback") && field != "probe_lookback" }) {
		rec.Lookback = nil
	}
	if e.old != nil && slices.Contains(changed, "lookback") && !slices.Contains(changed, "incremental_sql") &&
		spec.Incremental != nil && !spec.Incremental.Windowed && !spec.Lookback.Equal(e.old.Lookback) {
		e.notes = append(e.notes, fault.Warn("lookback_not_in_sql",
			"The incremental SQL is plain, so it reads what it did before. Change its filter to match, or use {{ window \"column\" }} so that it follows lookback."))
	}
	if dropped := rec.trimSnapshots(spec, now); dropped > 0 {
		e.notes = append(e.notes, fault.Warn("snapshots_dropped", "%d snapshots were dropped, since the definition no longer keeps them.", dropped))
	}
	rec.Definition, rec.Refs, rec.Public, rec.Sensitivity = spec.Definition, spec.Refs, spec.Public, spec.Sensitivity
	rec.Warnings = slices.Concat(spec.Warnings, e.checked.warnings)
}

func (e *edit) reschedule(rec *record, changed []string, now time.Time) {
	moved := slices.Contains(changed, "timezone")
	if moved || slices.Contains(changed, "schedule") {
		rec.NextRunAt = nextTick(e.spec.Schedule, now)
		rec.OverdueAt = overdue(e.spec.Schedule, rec.NextRunAt, 0)
	}
	if moved || slices.Contains(changed, "audit") {
		rec.NextAuditAt = nextAudit(e.spec, now)
	}
}

// log stores the revision and the audit entry.
func (e *edit) log(tx *cache.Tx, changed []string, now time.Time) error {
	action, detail := "update", strings.Join(changed, ", ")
	switch {
	case e.created:
		action, detail = "create", ""
	case len(changed) == 0 && e.options.Rebuild == nil:
		return nil
	case len(changed) == 0:
		return e.service.audit(tx, e.caller, action, e.spec.Name, "rebuild")
	}
	revision := Revision{Revision: e.rec.Revision, At: now, By: e.caller.Name, Definition: e.spec.Definition}
	if err := put(tx, numbered(revisionPrefix(e.rec.Table), e.rec.Revision), revision); err != nil {
		return err
	}
	return e.service.audit(tx, e.caller, action, e.spec.Name, detail)
}

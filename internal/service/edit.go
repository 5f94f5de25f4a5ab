package service

import (
	"context"
	"slices"
	"strings"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/plan"
	"tideline/queries"
)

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

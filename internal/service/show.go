package service

import (
	"maps"
	"slices"
	"strings"
	"time"

	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/table"
	"tideline/queries"
)

func shown(columns []table.Column) []Column {
	out := make([]Column, len(columns))
	for i, c := range columns {
		out[i] = Column{Name: c.Name, Type: c.Type.Kind}
	}
	return out
}

func matches(f Filter, rec *record) bool {
	def := &rec.Definition
	endorsed := f.Endorsement == "" || strings.EqualFold(f.Endorsement, def.Endorsement) ||
		(def.Endorsement == "" && strings.EqualFold(f.Endorsement, "none"))
	text := strings.ToLower(strings.Join(append([]string{rec.Name, def.Description, rec.Owner}, def.Labels...), "\n"))
	return endorsed && (f.Owner == "" || f.Owner == rec.Owner) && strings.Contains(text, strings.ToLower(f.Text))
}

// Get shows one API.
func (s *Service) Get(c Caller, name string) (API, error) {
	s.mu.Lock()
	a, err := s.readable(c, Reader, name)
	if err != nil {
		s.mu.Unlock()
		return API{}, err
	}
	show := s.show(c, a, s.children())
	s.mu.Unlock()
	return show(), nil
}

// List shows the APIs that the caller may read, by name.
func (s *Service) List(c Caller, f Filter) ([]API, error) {
	if err := need(c, Reader); err != nil {
		return nil, err
	}
	if choices := []string{"promoted", "certified", "none"}; f.Endorsement != "" && !slices.Contains(choices, strings.ToLower(f.Endorsement)) {
		return nil, fault.New(fault.BadRequest, "%.80q is not an endorsement", f.Endorsement).
			WithField("endorsement").WithHint("%s", fault.Suggest(f.Endorsement, choices))
	}
	s.mu.Lock()
	var shows []func() API
	children := s.children()
	for _, name := range slices.Sorted(maps.Keys(s.apis)) {
		if a := s.apis[name]; s.mayRead(c, &a.rec) && matches(f, &a.rec) {
			shows = append(shows, s.show(c, a, children))
		}
	}
	s.mu.Unlock()
	list := make([]API, len(shows))
	for i, show := range shows {
		list[i] = show()
	}
	return list, nil
}

// show takes what it needs under s.mu. The function that it returns does the slow rest, and needs no lock.
func (s *Service) show(c Caller, a *api, children map[string][]string) func() API {
	rec, compile, now := a.rec, a.spec, s.now()
	failed, overdueAt := s.staleness(&rec)
	out := API{
		Name: rec.Name, Description: rec.Definition.Description, Revision: rec.Revision, Owner: rec.Owner,
		Public: rec.Public, Sensitivity: s.sensitivity(&rec), Endorsement: rec.Definition.Endorsement,
		Columns: rec.Shown, RowCount: rec.RowCount, Version: rec.Version,
		CoveredThrough: orNil(rec.Coverage.Through), RefreshedAt: orNil(rec.RefreshedAt),
		Stale:     failed || (!overdueAt.IsZero() && now.After(overdueAt)),
		DriftRows: rec.DriftRows, RebuildPending: rec.RebuildPending, Paused: rec.Paused,
		Lineage:  Lineage{Parents: []string{}, Children: []string{}},
		Warnings: []fault.Warning{}, CreatedAt: rec.CreatedAt, UpdatedAt: rec.UpdatedAt,
	}
	if !rec.Paused {
		out.NextRunAt, out.NextAuditAt = orNil(rec.NextRunAt), orNil(rec.NextAuditAt)
	}
	for _, parent := range s.parents(&rec) {
		if s.mayRead(c, &parent.rec) {
			out.Lineage.Parents = append(out.Lineage.Parents, parent.rec.Name)
		}
	}
	for _, name := range children[rec.Name] {
		if s.mayRead(c, &s.apis[name].rec) {
			out.Lineage.Children = append(out.Lineage.Children, name)
		}
	}
	if c.Role != Reader {
		out.Definition, out.LastRun, out.Warnings = &rec.Definition, rec.LastRun, append(out.Warnings, rec.Warnings...)
		if st := a.activeStep(); st != nil {
			out.ActiveRun = new(st.current())
		}
	}
	return func() API {
		spec, err := compile()
		if err != nil {
			out.Warnings = append(out.Warnings, fault.Warn(string(fault.InvalidDefinition), "%v", err))
			return out
		}
		if out.Policy = spec.Policy; len(spec.Refs) == 0 {
			out.Source = spec.Source
		}
		if spec.Policy != queries.Full {
			out.Lookback = new(rec.lookback(spec))
		}
		if p, err := makePlan(&rec, spec, plan.Request{Kind: plan.Refresh, AsOf: period.Later(now, rec.Coverage.Through)}); err == nil {
			out.NextWindow = &p.Window
		}
		return out
	}
}

// staleness says whether a refresh of rec or of what it draws on has failed, and when one is overdue. s.mu is held.
func (s *Service) staleness(rec *record) (failed bool, overdueAt time.Time) {
	failed, overdueAt = rec.Failures > 0, rec.OverdueAt
	for _, a := range s.ancestors(rec) {
		failed = failed || a.rec.Failures > 0
		if at := a.rec.OverdueAt; !at.IsZero() && (overdueAt.IsZero() || at.Before(overdueAt)) {
			overdueAt = at
		}
	}
	return failed, overdueAt
}
